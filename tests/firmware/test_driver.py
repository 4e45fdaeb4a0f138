"""The driver and its port for the simulator, as a user's own program meets them."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

from dev.command import CORALNPU, environment, execute
from dev.firmware import SANITIZERS, STRICT, export
from tests.firmware.support import llvm
from tests.support import MATMUL, RUNNING_SUM

SCENARIOS = Path(__file__).with_name("scenarios.c")

MCUS = {
    "cortex-m0": ["--target=thumbv6m-none-eabi"],
    "cortex-m4": ["--target=thumbv7em-none-eabihf"],
    "rv32imc": ["--target=riscv32-unknown-elf", "-march=rv32imc"],
    "rv32im": ["--target=riscv32-unknown-elf", "-march=rv32im"],
}
LANGUAGES = pytest.mark.parametrize(
    "language", [["-xc", "-std=c99"], ["-xc++", "-std=c++11"]], ids=["c", "c++"]
)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Two exports, each in a folder of its own."""
    folder = tmp_path_factory.mktemp("models")
    return [
        export(model, folder / name, "--form=host", name=name)
        for name, model in [("net", RUNNING_SUM), ("other", MATMUL)]
    ]


@pytest.fixture(scope="module")
def scenarios(models):
    net, other = models
    return net.build(*SANITIZERS, f"-I{other.folder}", other.file(".c"), main=SCENARIOS)


@pytest.mark.parametrize("name", ["reset", "sharing", "polling", "trap", "timeout", "bad_buffers", "cache"])
def test_a_scenario(name, scenarios):
    done = execute(scenarios, name, env={"CORALNPU_INSTRUCTION_LIMIT": "100000"})
    assert done.stdout == f"{name} is right\n"


@LANGUAGES
def test_every_source_builds_without_a_warning_for_the_desktop(language, models, tmp_path):
    for source in models[0].folder.glob("*.c"):
        execute("cc", *language, *STRICT, "-O2", "-c", source, "-o", tmp_path / "out.o")


@LANGUAGES
@pytest.mark.parametrize("mcu", MCUS)
def test_an_mcu_needs_under_2_kib_for_the_driver_and_only_memcpy_and_memset(mcu, language, models, tmp_path):
    net, driver, model = models[0], tmp_path / "driver.o", tmp_path / "model.o"
    flags = [*MCUS[mcu], *language, *STRICT, "-Os", "-ffreestanding", "-nostdlibinc", "-fno-exceptions", "-c"]
    execute(llvm("clang"), *flags, net.folder / "coralnpu_driver.c", "-o", driver)
    execute(llvm("clang"), *flags, net.file(".c"), "-o", model)
    text, data, bss = map(int, execute(llvm("llvm-size"), driver).stdout.splitlines()[1].split()[:3])
    assert (text < 2048, data, bss) == (True, 0, 0)
    needed = re.findall(r" U (\S+)", execute(llvm("llvm-nm"), driver, model).stdout)
    # Arm's compilers call the two by other names.
    assert [it for it in needed if not re.fullmatch(r"memcpy|memset|__aeabi_mem(cpy|set|clr)\d?", it)] == []


def test_cpp_links_with_what_was_built_as_c(models, tmp_path):
    net = models[0]
    objects = [tmp_path / "main.o"]
    execute("c++", "-xc++", *STRICT, "-c", net.file("_example.c"), "-o", objects[0])
    program = net.build("-Dmain=unused_main", *objects, "-lstdc++")
    assert execute(program, check=False).stderr.startswith("usage: ")


def test_two_exports_are_added_to_one_cmake_project(models, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(product C)
        add_subdirectory("{models[0].folder}" net)
        add_subdirectory("{models[1].folder}" other)
        add_executable(product "{SCENARIOS}")
        target_link_libraries(product net_model other_model coralnpu_simulator)
    """)
    execute(
        "cmake", "-S", tmp_path, "-B", tmp_path, f"-DCORALNPU_RUNTIME={environment()['CORALNPU_RUNTIME']}"
    )
    execute("cmake", "--build", tmp_path)
    assert execute(tmp_path / "product", "sharing").stdout == "sharing is right\n"


def test_cmake_builds_the_example_of_each_model_in_a_folder(tmp_path):
    folder = tmp_path / "a [b] é"
    models = [export(MATMUL, folder, name=name) for name in ("first", "second")]
    path = {"PATH": f"{CORALNPU.parent}:{os.environ['PATH']}"}
    execute("cmake", "-S", folder, "-B", tmp_path / "build", env=path)
    execute("cmake", "--build", tmp_path / "build")
    for model in models:
        inputs = [np.ones((20, 48), np.float32), np.full((48, 24), 2, np.float32)]
        assert (model.run(inputs, 2, tmp_path / f"build/{model.name}_example").outputs[0] == 96).all()


@pytest.mark.parametrize(("contents", "says"), [(bytes(29), "whole number of"), (b"\x93NUMPY", "NumPy file")])
def test_the_example_refuses_what_is_not_raw_tensors(contents, says, models, tmp_path):
    (tmp_path / "x").write_bytes(contents)
    done = execute(models[0].build(), "1", *(tmp_path / name for name in "xxab"), check=False)
    assert (done.returncode, says in done.stderr) == (1, True)
    assert not (tmp_path / "a").exists()
