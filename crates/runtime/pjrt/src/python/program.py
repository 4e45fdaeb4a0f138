"""Turns what JAX sends into a program that IREE can read. The plugin calls `read`, with bytes.

It uses jaxlib's MLIR, because IREE lacks the dialect of JAX's shardings.
"""

import hashlib
import io
import json
import re
from typing import Any

from jax.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

# On one device, these give back their operand.
_HINT_OPERATIONS = {"sdy.sharding_constraint", "sdy.reshard", "sdy.propagation_barrier"}
_HINT_CALLS = {"Sharding", "LayoutConstraint", "annotate_device_placement", "xla.sdy.FuncResultSharding"}
_HINT_ATTRIBUTES = re.compile(r"sdy\..*|mhlo\.sharding|arg_attrs|res_attrs")


def read(code: bytes, newest_version: bytes) -> tuple[bytes, bytes, bytes]:
    """The signature as JSON, the bytecode, and a digest that ignores files and lines."""
    with make_ir_context() as context, ir.Location.unknown():
        module: Any = stablehlo.deserialize_portable_artifact(context, code)
        attributes = module.operation.attributes
        name = attributes["sym_name"].value if "sym_name" in attributes else "the program"
        main: Any = ir.SymbolTable(module.operation)["main"]
        signature = {
            "name": name,
            "parameters": [_describe(tensor) for tensor in main.type.inputs],
            "results": [_describe(tensor) for tensor in main.type.results],
        }
        _drop_shardings(module)
        _drop_empty_arrays(main)
        layers = [_layer(operation) for operation in _operations(module)]
        version = stablehlo.get_smaller_version(stablehlo.get_current_version(), newest_version.decode())
        bytecode = stablehlo.serialize_portable_artifact(module, version)
        passmanager.PassManager.parse("builtin.module(strip-debuginfo)").run(module.operation)
        bare = io.BytesIO()
        module.operation.write_bytecode(bare)
    identity = hashlib.sha256(bare.getvalue() + json.dumps(layers).encode()).digest()
    return json.dumps(signature).encode(), bytecode, identity


def _describe(tensor: Any) -> dict[str, Any]:
    if not isinstance(tensor, ir.RankedTensorType):
        raise TypeError(f"a program takes and gives only arrays, not {tensor}")
    return {"element": str(tensor.element_type), "dimensions": tensor.shape}


def _operations(root: Any) -> list[Any]:
    found = []

    def visit(operation: Any) -> Any:
        found.append(operation)
        return ir.WalkResult.ADVANCE

    root.operation.walk(visit)
    return found


def _layer(operation: Any) -> str:
    """JAX's name for an operation, which statistics show."""
    location = operation.location
    return str(location.name_str) if isinstance(location, ir.NameLoc) else ""


def _drop_shardings(module: Any) -> None:
    for operation in _operations(module):
        attributes = operation.attributes
        target = attributes["call_target_name"].value if "call_target_name" in attributes else None
        if operation.name in _HINT_OPERATIONS or target in _HINT_CALLS:
            operation.results[0].replace_all_uses_with(operation.operands[0])
            operation.erase()
        elif operation.name == "sdy.mesh":
            operation.erase()
        else:
            for name in filter(_HINT_ATTRIBUTES.fullmatch, list(attributes)):
                del attributes[name]


def _drop_empty_arrays(main: Any) -> None:
    """The runtime has no empty buffers, so they leave the signature. The plugin leaves them out too."""
    block = main.entry_block
    for index, argument in reversed(list(enumerate(block.arguments))):
        if 0 in argument.type.shape:
            with ir.InsertionPoint.at_block_begin(block):
                nothing = stablehlo.constant(ir.Attribute.parse(f"dense<> : {argument.type}"))
            argument.replace_all_uses_with(nothing)
            block.erase_argument(index)
    end = block.operations[len(block.operations) - 1]
    results = [value for value in end.operands if 0 not in value.type.shape]
    ir.Operation.create(end.name, operands=results, loc=end.location, ip=ir.InsertionPoint(end))
    end.erase()
    inputs, outputs = ([value.type for value in values] for values in (block.arguments, results))
    main.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, outputs))
