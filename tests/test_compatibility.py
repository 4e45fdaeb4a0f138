"""What the manual shows stays: commands, flags, variables, JSON fields and Python names.

data/surface.txt lists them, and `UPDATE_SNAPSHOTS=1` renews it. A name may leave the product only with an
upgrade step in the changelog. One that the manual does not show is free to change.
The stored modules of each container version are in test_runtime.py, test_dynamic_shapes.py and
test_launches.py.
"""

import importlib
import inspect
import json
import os
import re

from dev.command import ALL_ON_NPU, ROOT, compile_module, coralnpu, environment
from dev.firmware import export
from tests.support import DATA, DIGITS, MATMUL, SEVEN, matmul_operands

SURFACE = DATA / "surface.txt"
MANUAL = "\n".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])


def command_line():
    for command in re.findall(r"^  ([a-z-]+)  +[A-Za-z]", coralnpu("--help").stdout, re.MULTILINE):
        yield f"command {command}"
        printed = coralnpu(command, "--help").stdout
        pattern = r"^ +(--coralnpu-[\w-]+)" if command == "opt" else r"^ {2,6}(?:-\w, )?(--[\w-]+)"
        yield from (f"flag {command} {flag}" for flag in re.findall(pattern, printed, re.MULTILINE))


def variables():
    """Those that the manual names and the product reads or prints."""
    sources = [*ROOT.glob("crates/*/*/src/**/*.rs"), *ROOT.glob("src/**/*.rs"), *ROOT.glob("python/**/*.py")]
    product = "".join(path.read_text() for path in sources)
    names = set(re.findall(r"\b(?:CORALNPU|IREE_PJRT)_[A-Z_]*[A-Z]\b", MANUAL))
    return [f"variable {name}" for name in {name for name in names if name in product} | set(environment())]


def fields(value, path):
    yield f"json {path}"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from fields(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from fields(item, f"{path}[]")


def json_fields(folder):
    reports = {name: folder / name for name in ("affinity", "registers", "metrics")}
    flags = [
        "--coralnpu-dump-affinity-profile-format=json",
        f"--coralnpu-dump-affinity-profile-file={reports['affinity']}",
        "--coralnpu-dump-register-allocation-report-format=json",
        f"--coralnpu-dump-register-allocation-report-dir={reports['registers']}",
        "--coralnpu-dump-metrics-format=json",
        f"--coralnpu-dump-metrics-dir={reports['metrics']}",
    ]
    module = compile_module(MATMUL, folder, [ALL_ON_NPU, *flags])
    texts = {
        name: (path if path.is_file() else next(path.iterdir())).read_text() for name, path in reports.items()
    }
    texts["placement"] = (folder / "placement.json").read_text()
    texts["stats"] = json.dumps(module.run(matmul_operands(), "--coralnpu_stats_collect=stack").statistics[0])
    texts["export"] = export(DIGITS, folder / "export").file(".json").read_text()
    texts["check"] = coralnpu("check", MATMUL, "--exact", "--format=json").stdout
    texts["report"] = coralnpu("report", MATMUL, ALL_ON_NPU, "--format=json").stdout
    texts["comparison"] = coralnpu("report", MATMUL, MATMUL, "--format=json").stdout
    texts["eval"] = coralnpu("eval", DIGITS, DIGITS.with_name("held_out.npz"), "--format=json").stdout
    texts["classes"] = coralnpu("run", DIGITS, f"--input=@{SEVEN}", "--top=1", "--format=json").stdout
    documents = {name: json.loads(text) for name, text in texts.items()}
    # Which list a change is in depends on the planner, and an entry of a comparison is a report.
    changes = documents["report"]["advice"] + documents["report"]["tried"]
    documents["report"] |= {"advice": changes, "tried": changes}
    documents["comparison"]["entries"] = [it | {"report": None} for it in documents["comparison"]["entries"]]
    return [line for name, document in documents.items() for line in fields(document, name)]


def python_names():
    for module in map(
        importlib.import_module, ["coralnpu", "coralnpu.compiler", "coralnpu.runtime", "coralnpu.ktir"]
    ):
        for name in getattr(
            module, "__all__", [it for it in vars(module) if it[0] != "_" and it != "typing"]
        ):
            value, path = getattr(module, name), f"python {module.__name__}.{name}"
            yield path
            if not getattr(value, "__module__", "").startswith("coralnpu"):
                continue
            members = {f".{it}": member for it, member in vars(value).items() if not it.startswith("_")}
            for suffix, member in ({"": value} | members).items():
                yield path + suffix
                if inspect.isfunction(member) or (
                    inspect.isclass(member) and not issubclass(member, Exception)
                ):
                    yield from (f"{path}{suffix}({it})" for it in inspect.signature(member).parameters)


def words_of_code(markdown):
    """The names in its blocks and between its backticks."""
    code = re.findall(r"```.*?```|`[^`]+`", markdown, re.DOTALL)
    return set(re.findall(r"[\w-]+", " ".join(code)))


def own_names(line):
    """A flag or a field is named by its last word, and a parameter by its function's name too."""
    words = re.findall(r"[\w-]+", line)
    return set(words[-2:] if line.endswith(")") else words[-1:])


def gone_without_a_step(listed, offered, changelog):
    steps = words_of_code("".join(re.findall(r"^### To change\n(.*?)(?=^#|\Z)", changelog, re.M | re.S)[:1]))
    return sorted(line for line in listed - offered if not own_names(line) <= steps)


def test_a_name_may_go_only_with_an_upgrade_step():
    listed = {"flag run --kept", "flag run --told", "flag run --gained", "python coralnpu.load(quiet)"}
    changelog = "### Gained\n`--gained`\n### To change\n| `--told=1` is gone, and `quiet` | Remove them |\n"
    assert gone_without_a_step(listed, {"flag run --kept"}, changelog) == [
        "flag run --gained",
        "python coralnpu.load(quiet)",
    ]


def test_what_the_manual_shows_is_listed_and_nothing_listed_is_gone(tmp_path):
    offered = {*command_line(), *variables(), *json_fields(tmp_path), *python_names()}
    listed = set(SURFACE.read_text().splitlines())
    assert gone_without_a_step(listed, offered, (ROOT / "CHANGELOG.md").read_text()) == []

    # The manual gives the fields of `check` as a schema.
    in_schema = set(re.findall(r'"(\w+)":', (ROOT / "docs/check.schema.json").read_text()))
    in_manual = words_of_code(MANUAL)
    shown = {
        it for it in offered if own_names(it) <= (in_schema if it.startswith("json check.") else in_manual)
    }
    if os.environ.get("UPDATE_SNAPSHOTS"):
        SURFACE.write_text("".join(f"{line}\n" for line in sorted(shown)))
    assert SURFACE.read_text().splitlines() == sorted(shown)
