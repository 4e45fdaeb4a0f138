"""What programs can depend on stays: commands, flags, variables, JSON fields and Python names.

data/surface.txt lists them. `UPDATE_SNAPSHOTS=1` adds what is new, and nothing is ever taken out.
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


def command_line():
    for command in re.findall(r"^  ([a-z-]+)  +[A-Za-z]", coralnpu("--help").stdout, re.MULTILINE):
        yield f"command {command}"
        printed = coralnpu(command, "--help").stdout
        pattern = r"^ +(--coralnpu-[\w-]+)" if command == "opt" else r"(?<![\w-])(--[a-z][\w-]*\w)(?![\w*-])"
        yield from (f"flag {command} {flag}" for flag in re.findall(pattern, printed, re.MULTILINE))


def variables():
    """Those that the manual names and the product reads or prints."""
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    sources = [*ROOT.glob("crates/*/*/src/**/*.rs"), *ROOT.glob("src/**/*.rs"), *ROOT.glob("python/**/*.py")]
    product = "".join(path.read_text() for path in sources)
    names = set(re.findall(r"\b(?:CORALNPU|IREE_PJRT)_[A-Z_]*[A-Z]\b", manual))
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


def test_nothing_that_was_offered_is_gone_and_all_that_is_offered_is_listed(tmp_path):
    offered = {*command_line(), *variables(), *json_fields(tmp_path), *python_names()}
    listed = set(SURFACE.read_text().splitlines())
    if os.environ.get("UPDATE_SNAPSHOTS"):
        listed |= offered
        SURFACE.write_text("".join(f"{line}\n" for line in sorted(listed)))
    assert sorted(listed - offered) == []
    assert sorted(offered - listed) == []
