"""The manual is true: its commands run, its links lead somewhere, and its layering is that of the crates."""

import os
import re
import shutil
import sys
import tomllib

import numpy as np
import pytest
from PIL import Image

from dev.command import CORALNPU, ROOT, execute
from dev.tflite import Model, Quantization
from tests.docs.support import PAGES, bash, blocks, lines, starts_with
from tests.docs.test_tools import RUN_HERE
from tests.real_data.support import COLOURS, camera

#: Commands that something else runs, since they build, install or take minutes; and the file that does.
RUN_ELSEWHERE = {
    "examples/digits/run.sh": ".ci/run",
    "scripts/test": ".ci/run",
    "scripts/bench": ".ci/run",
    "scripts/conformance": ".ci/run",
    "source scripts/environment.sh": ".ci/run",
    "pytest": "scripts/test",
    "cargo test": "scripts/test",
    "pip install": "scripts/environment.sh",
}


#: Its commands take the files that its Python writes, and that needs PyTorch.
PYTORCH = ROOT / "docs/pytorch.md"


def commands(page):
    return [line for line in lines(page) if not starts_with(line, (*RUN_ELSEWHERE, *RUN_HERE))]


def python(page):
    """A block with no import is a `.pic` program, which only looks like Python."""
    return "".join(block for block in blocks(page, "python") if "import " in block)


def name(page):
    return str(page.relative_to(ROOT))


@pytest.fixture
def checkout(shell, tmp_path):
    """A folder that looks like the repository's root, with the files that the manual calls the user's own."""
    for link, target in {
        "examples": ROOT / "examples",
        "tests": ROOT / "tests",
        "target": CORALNPU.parents[1],
    }.items():
        (tmp_path / link).symlink_to(target)
    model, x = Model(), np.arange(12, dtype=np.int8).reshape(1, 12)
    scores = model.softmax("scores", model.input("x", x.shape, Quantization(0.02, 3)))
    (tmp_path / "model.tflite").write_bytes(model.serialize([scores]))
    np.save(tmp_path / "x.npy", x)
    Image.linear_gradient("L").resize((40, 30)).save(tmp_path / "photo.jpg")
    (tmp_path / "mobilenet.tflite").write_bytes(camera(COLOURS))
    for colour in COLOURS:
        (tmp_path / "photos" / colour).mkdir(parents=True)
        Image.new("RGB", (40, 30), colour).save(tmp_path / "photos" / colour / "a.jpg")
    return shell


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page) and page != PYTORCH], ids=name)
def test_the_commands_of_a_page_run_in_order(page, checkout):
    done = bash(commands(page), checkout)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", [page for page in PAGES if python(page) and page != PYTORCH], ids=name)
def test_the_python_of_a_page_prints_what_its_comments_say(page, checkout):
    source = python(page)
    printed = execute(sys.executable, "-c", source, env=checkout).stdout
    assert printed
    assert set(re.findall(r"^print\(.*\)  # (.*)", source, re.MULTILINE)) <= set(printed.splitlines())


def test_the_readme_with_the_published_model(checkout, shared, tmp_path):
    shutil.copy(shared / "models/mobilenet_v2_224_int8.tflite", tmp_path / "mobilenet.tflite")
    shutil.rmtree(tmp_path / "photos")
    (tmp_path / "photos/Egyptian_cat").mkdir(parents=True)
    for file in "photo.jpg", "photos/Egyptian_cat/a.jpg":
        Image.open(ROOT / "examples/mobilenet_v2/cat.png").resize((448, 448)).save(
            tmp_path / file, quality=95
        )
    done = bash([it for it in commands(ROOT / "README.md") if "mobilenet" in it], checkout)
    assert done.returncode == 0, done.stderr
    for pattern in (
        "286  Egyptian cat",
        r"NPU +100.0% +1 of 1",
        "What to change",
        "production +128 KiB",
        "Exported",
    ):
        assert re.search(pattern, done.stdout), done.stdout


def test_a_pytorch_model_becomes_firmware(checkout):
    pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    test_the_python_of_a_page_prints_what_its_comments_say(PYTORCH, checkout)
    test_the_commands_of_a_page_run_in_order(PYTORCH, checkout)


def test_what_runs_elsewhere_does():
    assert [
        command for command, file in RUN_ELSEWHERE.items() if command not in (ROOT / file).read_text()
    ] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{name(page)}: {path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [name(page) for page in ROOT.glob("docs/*.md") if f"]({name(page)})" not in readme] == []


def crates_used(manifest):
    dependencies = tomllib.loads(manifest.read_text()).get("dependencies", {}).values()
    return {os.path.basename(it["path"]) for it in dependencies if "path" in it}


def test_the_architecture_page_lists_each_crate_below_those_that_use_it():
    page = (ROOT / "docs/architecture.md").read_text()
    order = re.findall(r"^\| `(?:src/|crates/\w+/([\w-]+))` \|", page, re.MULTILINE)
    manifests = {path.parent.name: path for path in ROOT.glob("crates/*/*/Cargo.toml")} | {
        "": ROOT / "Cargo.toml"
    }
    assert sorted(order) == sorted(manifests)
    listed = {crate: crates_used(manifest) for crate, manifest in manifests.items()}
    assert [crate for crate, uses in listed.items() if not uses <= set(order[order.index(crate) :])] == []
    assert [crate for crate, uses in listed.items() if "mlir" in uses] == [""]
