"""What the packages hold. scripts/test-packages installs them and uses them."""

import base64
import csv
import hashlib
import shutil
import tarfile
import zipfile
from email.parser import BytesParser
from importlib.metadata import distribution

import pytest

from dev.command import CORALNPU, GENERAL, ROOT, compile_module, execute
from dev.package import archives, backend, contents, wheels
from tests.support import MATMUL, matmul_operands


@pytest.fixture(scope="module")
def files():
    return contents.prefix(CORALNPU.parent)


@pytest.fixture(scope="module")
def crt(files, tmp_path_factory):
    return archives.write_folder(tmp_path_factory.mktemp("prefix"), files) / "crt"


def test_the_two_wheels_split_the_whole_and_record_every_file(files, tmp_path):
    names = []
    for path in wheels.write_both(tmp_path, files):
        with zipfile.ZipFile(path) as wheel:
            [record] = [name for name in wheel.namelist() if name.endswith("/RECORD")]
            rows = list(csv.reader(wheel.read(record).decode().splitlines()))
            assert [row[0] for row in rows] == wheel.namelist()
            for name, digest, size in rows[:-1]:
                data = wheel.read(name)
                stated = base64.urlsafe_b64decode(digest.removeprefix("sha256=") + "=")
                assert (stated, int(size)) == (hashlib.sha256(data).digest(), len(data))
            names.append({name for name in wheel.namelist() if ".dist-info/" not in name})
    runtime, compiler = names
    assert not runtime & compiler
    assert runtime | compiler == set(wheels.all_files(files))
    assert {name for name in runtime if "_prefix" in name} == {"coralnpu/_prefix/lib/libcoralnpu_runtime.so"}
    assert {"coralnpu/py.typed", "coralnpu/runtime/__init__.py"} <= runtime
    assert {"coralnpu/compiler/__init__.py", "jax_plugins/coralnpu_plugin/__init__.py"} <= compiler


def test_pip_learns_the_dependencies_without_a_build(tmp_path):
    info = tmp_path / backend.prepare_metadata_for_build_wheel(str(tmp_path))
    metadata = BytesParser().parsebytes((info / "METADATA").read_bytes())
    assert f"coralnpu {metadata['Version']}\n" == execute(CORALNPU, "--version").stdout
    assert f"iree-base-compiler=={distribution('iree-base-compiler').version}" in metadata.get_all(
        "Requires-Dist"
    )
    assert metadata.get_all("Provides-Extra") == ["jax", "onnx"]


def test_a_source_archive_holds_the_backend(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    with tarfile.open(tmp_path / backend.build_sdist(str(tmp_path))) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert {"PKG-INFO", "pyproject.toml", "Cargo.lock", "dev/package/backend.py"} <= names


@pytest.mark.parametrize(("name", "dtcm"), [("coralnpu_tcm", 0x10000), ("coralnpu_tcm_highmem", 0x100000)])
def test_a_copy_of_a_shipped_script_sets_the_memory_map(crt, tmp_path, name, dtcm):
    script = shutil.copy(crt / f"{name}.ld", tmp_path / "mine.ld")
    module = compile_module(MATMUL, tmp_path, [GENERAL, f"--coralnpu-linker-script-path={script}"])
    a, b = matmul_operands()
    run = module.run([a, b])
    assert (run.outputs[0] == a @ b).all()
    assert run.statistics[0]["memory"]["dtcm"]["start"] == dtcm
