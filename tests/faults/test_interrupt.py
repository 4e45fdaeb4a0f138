"""An interrupted command says so and ends by the signal. It leaves no file and no process."""

import os
import signal

import pytest

from dev.command import ALL_ON_NPU, GENERAL
from tests.faults.support import ON_HOST, interrupt, start, tools_of, wait_until
from tests.support import DIGITS, MATMUL

#: Minutes of simulation.
LONG = """
func.func @long() -> tensor<2048x2048xf32> {
  %a = util.unfoldable_constant dense<1.0> : tensor<2048x2048xf32>
  %0 = linalg.matmul ins(%a, %a : tensor<2048x2048xf32>, tensor<2048x2048xf32>)
                     outs(%a : tensor<2048x2048xf32>) -> tensor<2048x2048xf32>
  return %0 : tensor<2048x2048xf32>
}
"""

#: The kernel keeps 15 characters of a program's name.
COMPILER, RUNTIME = "iree-compile", "iree-run-module"


@pytest.mark.parametrize(
    ("number", "tool", "words"),
    [
        (signal.SIGINT, COMPILER, ["compile", DIGITS, ON_HOST]),
        (signal.SIGTERM, COMPILER, ["compile", DIGITS, ALL_ON_NPU, GENERAL]),
        (signal.SIGHUP, COMPILER, ["report", DIGITS]),
    ],
)
def test_while_a_model_is_compiled(number, tool, words, temporary, precious):
    process = start(*words, "-o", precious)
    interrupt(process, number, once=lambda: tool in tools_of(process))
    assert tools_of(process) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_while_a_kernel_runs(number, temporary, precious, tmp_path):
    (tmp_path / "long.mlir").write_text(LONG)
    process = start("run", tmp_path / "long.mlir", ALL_ON_NPU, f"--output=@{precious}")
    interrupt(process, number, once=lambda: RUNTIME in tools_of(process))
    assert tools_of(process) == []


def test_while_nobody_reads_the_output(temporary, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    process = start("compile", MATMUL, "-o", tmp_path / "pipe")
    wait_until(process, lambda: COMPILER in tools_of(process))
    interrupt(process, signal.SIGINT, once=lambda: COMPILER not in tools_of(process))


def test_under_nohup_a_hangup_is_not_heard(temporary, tmp_path):
    process = start("compile", MATMUL, "-o", tmp_path / "m.vmfb", ignored=[signal.SIGHUP])
    wait_until(process, lambda: COMPILER in tools_of(process))
    os.kill(process.pid, signal.SIGHUP)
    assert (process.communicate()[1], process.returncode) == ("", 0)
    assert (tmp_path / "m.vmfb").stat().st_size > 0
