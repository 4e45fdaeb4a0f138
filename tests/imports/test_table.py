"""Our table of operators against the list that tflite-micro registers."""

import re
from pathlib import Path

import pytest
from tflite_micro.python.tflite_micro import _runtime, runtime

from dev.command import coralnpu
from dev.tflite import schema
from tests.imports.graph import FLOAT, Graph

#: What has no meaning on this NPU, with the reason that the refusal gives.
FOREIGN = {"ethos-u": "compiled for another NPU, Arm's Ethos-U"}
CUSTOM_CODES = rb"(?<=\0)(Signal[A-Z]\w+|TFLite_\w+|TFLM_\w+|CIRCULAR_BUFFER|ethos-u)(?=\0)"


def model(names):
    graph = Graph(FLOAT)
    x = graph.x((1,))
    return graph.file(
        [graph.variable("v") if it == "VAR_HANDLE" else graph.op(it, [x], graph.like(x)) for it in names]
    )


def is_registered(name, capfd):
    """tflite-micro looks all operators up, in order, before it checks the operands of any."""
    with pytest.raises(RuntimeError):
        runtime.Interpreter.from_bytes(model([name, "NoSuchOperator"]), arena_size=1 << 16)
    return f"builtin opcode '{name}'" not in capfd.readouterr().err


def test_every_operator_of_tflite_micro_has_a_lowering_or_a_reason(capfd, tmp_path):
    builtins = [name for name in vars(schema.BuiltinOperator) if name.isupper() and name != "CUSTOM"]
    customs = {code.decode() for code in re.findall(CUSTOM_CODES, Path(_runtime.__file__).read_bytes())}
    names = [name for name in builtins if is_registered(name, capfd)] + sorted(customs | FOREIGN.keys())
    assert {"SVDF", "WHILE", "SignalPCAN", "TFLite_Detection_PostProcess"} < set(names)
    assert "UNIQUE" not in names

    def refusal(name):
        (path := tmp_path / "m.tflite").write_bytes(model([name, "NoSuchOperator"]))
        message = coralnpu("compile", path, "-o", tmp_path / "m.vmfb", check=False).stderr
        return message.split("NoSuchOperator")[0]

    refusals = {name: refusal(name) for name in [*names, "UNIQUE", "Mine"]}
    unknown = ("this operator has no lowering", "it is a custom operator")
    assert {name for name, text in refusals.items() if any(it in text for it in unknown)} == {
        "UNIQUE",
        "Mine",
    }
    assert [name for name, reason in FOREIGN.items() if reason not in refusals[name]] == []
