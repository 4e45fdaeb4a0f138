"""What stock IREE gets wrong: slices, gathers out of range, and reductions over fills."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

from dev.command import execute, stock_tool
from tests.numerics.devices import FLAGS, compile_for
from tests.plugin_support import tensor_type

pytestmark = pytest.mark.parametrize("device", FLAGS)

TABLE = np.arange(6 * 8 * 16, dtype=np.float32).reshape(6, 8, 16)
MAPS = "indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>]"


def gather_rows(source: str, ty: str, row: str = "%row = arith.index_cast %given : i32 to index") -> str:
    """Makes %gathered, of 8 columns, from the rows of `source` that %rows names."""
    return f"""
      %empty = tensor.empty() : tensor<5x8xf32>
      %gathered = linalg.generic {{{MAPS}, iterator_types = ["parallel", "parallel"]}}
          ins(%rows : tensor<5xi32>) outs(%empty : tensor<5x8xf32>) {{
      ^bb0(%given: i32, %unused: f32):
        {row}
        %column = linalg.index 1 : index
        %element = tensor.extract {source}[%row, %column] : {ty}
        linalg.yield %element : f32
      }} -> tensor<5x8xf32>"""


SLICES = {
    "inner": ("[2, 1, 8] [1, 4, 8] [1, 1, 1]", "4x8", TABLE[2, 1:5, 8:]),
    "strided": ("[3, 1, 1] [1, 4, 8] [1, 2, 2]", "4x8", TABLE[3, 1::2, 1::2]),
    "channel": ("[1, 0, 5] [4, 8, 1] [1, 1, 1]", "4x8", TABLE[1:5, :, 5]),
    "moving": ("[%two, 1, %two] [1, 4, 8] [1, 1, 1]", "4x8", TABLE[2, 1:5, 2:10]),
    "dynamic": ("[1, 2, 3] [%four, 1, 8] [1, 1, 1]", "?x8", TABLE[1:5, 2, 3:11]),
}


def test_a_gather_from_a_slice(tmp_path: Path, device: str) -> None:
    source = "".join(
        f"""func.func @{name}(%table: {tensor_type(TABLE)}, %rows: tensor<5xi32>) -> tensor<5x8xf32> {{
          %known_two = arith.constant 2 : index
          %two = util.optimization_barrier %known_two : index
          %four = arith.addi %two, %two : index
          %slice = tensor.extract_slice %table{where} : {tensor_type(TABLE)} to tensor<{shape}xf32>
          {gather_rows("%slice", f"tensor<{shape}xf32>")}
          return %gathered : tensor<5x8xf32>
        }}"""
        for name, (where, shape, _) in SLICES.items()
    )
    module, rows = compile_for(device, tmp_path, source, may_be_general=True), np.int32([3, 0, 2, 1, 3])
    for name, (_, _, part) in SLICES.items():
        np.testing.assert_array_equal(module.run(TABLE, rows, function=name)[0], part[rows], err_msg=name)


def test_a_gather_from_a_slice_that_the_compiler_evaluates(tmp_path: Path, device: str) -> None:
    source = f"""func.func @main(%x: tensor<5x8xf32>) -> tensor<5x8xf32> {{
      %table = arith.constant dense<{TABLE.tolist()}> : {tensor_type(TABLE)}
      %rows = arith.constant dense<[3, 0, 2, 1, 3]> : tensor<5xi32>
      %slice = tensor.extract_slice %table{SLICES["inner"][0]} : {tensor_type(TABLE)} to tensor<4x8xf32>
      {gather_rows("%slice", "tensor<4x8xf32>")}
      %sum = arith.addf %gathered, %x : tensor<5x8xf32>
      return %sum : tensor<5x8xf32>
    }}"""
    got = compile_for(device, tmp_path, source).run(np.ones((5, 8), np.float32))[0]
    np.testing.assert_array_equal(got, SLICES["inner"][2][[3, 0, 2, 1, 3]] + 1)


WILD = np.int32([-1, 8, 2**30, -(2**30), 3])
ROWS = TABLE[0, :, :8].copy()
SIGNATURE = "(%table: tensor<8x8xf32>, %rows: tensor<5xi32>) -> tensor<5x8xf32>"
OUT_OF_RANGE = {
    "computed": (
        gather_rows(
            "%table",
            "tensor<8x8xf32>",
            """%one = arith.constant 1 : i32
               %next = arith.addi %given, %one : i32
               %row = arith.index_cast %next : i32 to index""",
        ),
        WILD + 1,
    ),
    "unsigned": (
        gather_rows("%table", "tensor<8x8xf32>", "%row = arith.index_castui %given : i32 to index"),
        WILD.view(np.uint32),
    ),
    "looked_up": (
        gather_rows(
            "%table",
            "tensor<8x8xf32>",
            """%i = linalg.index 0 : index
               %read = tensor.extract %rows[%i] : tensor<5xi32>
               %row = arith.index_cast %read : i32 to index""",
        ),
        WILD,
    ),
    "position": (
        gather_rows(
            "%table",
            "tensor<8x8xf32>",
            """%i = linalg.index 0 : index
               %step = arith.constant 3 : index
               %row = arith.muli %i, %step : index""",
        ),
        3 * np.arange(5),
    ),
    "extension": (
        """%empty = tensor.empty() : tensor<5x8xf32>
           %gathered = iree_linalg_ext.gather dimension_map = [0]
             ins(%table, %rows : tensor<8x8xf32>, tensor<5xi32>)
             outs(%empty : tensor<5x8xf32>) -> tensor<5x8xf32>""",
        WILD,
    ),
}
DIALECTS = {
    "stablehlo": """%gathered = "stablehlo.gather"(%table, %rows) {slice_sizes = array<i64: 1, 8>,
        dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0],
        start_index_map = [0], index_vector_dim = 1>}
        : (tensor<8x8xf32>, tensor<5xi32>) -> tensor<5x8xf32>""",
    "tosa": """%values = tensor.expand_shape %table [[0, 1], [2]] output_shape [1, 8, 8]
          : tensor<8x8xf32> into tensor<1x8x8xf32>
        %indices = tensor.expand_shape %rows [[0, 1]] output_shape [1, 5] : tensor<5xi32> into tensor<1x5xi32>
        %batch = tosa.gather %values, %indices : (tensor<1x8x8xf32>, tensor<1x5xi32>) -> tensor<1x5x8xf32>
        %gathered = tensor.collapse_shape %batch [[0, 1], [2]] : tensor<1x5x8xf32> into tensor<5x8xf32>""",
}


def test_a_gather_out_of_range_reads_the_nearest_row(tmp_path: Path, device: str) -> None:
    source = "".join(
        f"func.func @{name}{SIGNATURE} {{ {body}\n return %gathered : tensor<5x8xf32> }}"
        for name, (body, _) in OUT_OF_RANGE.items()
    )
    module = compile_for(device, tmp_path, source, may_be_general=True)
    for name, (_, rows) in OUT_OF_RANGE.items():
        want = np.take(ROWS, rows, axis=0, mode="clip")
        np.testing.assert_array_equal(module.run(ROWS, WILD, function=name)[0], want, err_msg=name)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_so_does_that_of_a_dialect(tmp_path: Path, device: str, dialect: str) -> None:
    source = f"func.func @main{SIGNATURE} {{ {DIALECTS[dialect]}\n return %gathered : tensor<5x8xf32> }}"
    got = compile_for(device, tmp_path, source).run(ROWS, WILD)[0]
    np.testing.assert_array_equal(got, np.take(ROWS, WILD, axis=0, mode="clip"))


@pytest.mark.parametrize(
    ("operator", "shape"),
    [("Gather", (5,)), ("Gather", ()), ("GatherElements", (5, 8)), ("GatherND", (5, 1))],
)
def test_onnx_counts_from_the_end_first(
    tmp_path: Path, device: str, operator: str, shape: tuple[int, ...]
) -> None:
    graph = helper.make_graph(
        [helper.make_node(operator, ["table", "rows"], ["gathered"])],
        "main",
        [
            helper.make_tensor_value_info("table", TensorProto.FLOAT, ROWS.shape),
            helper.make_tensor_value_info("rows", TensorProto.INT64, shape),
        ],
        [helper.make_tensor_value_info("gathered", TensorProto.FLOAT, (*shape[:1], 8))],
    )
    path, text = tmp_path / "model.onnx", tmp_path / "model.mlir"
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), path)
    execute(stock_tool("iree-import-onnx"), path, "-o", text)
    module = compile_for(device, tmp_path, text.read_text(), may_be_general=True)
    reference = onnxruntime.InferenceSession(path)
    for values in ([-2, -8, 7, 0, 3], [2**30, -9, 8, -(2**30), -1]):
        rows = np.resize(np.int64(values), shape)
        want = reference.run(None, {"table": ROWS, "rows": np.asarray(rows.clip(-8, 7))})[0]
        np.testing.assert_array_equal(module.run(ROWS, rows)[0], want)


def reduce_rows(terms: str, combiner: str = "addi") -> str:
    return f"""%result = linalg.reduce {{ arith.{combiner} }}
        ins({terms} : tensor<3x16xi32>) outs(%start : tensor<3xi32>) dimensions = [1]"""


def generic_sum(inputs: str, types: str, maps: list[str], arguments: str, term: str) -> str:
    all_maps = ", ".join(f"affine_map<(i, k) -> ({it})>" for it in [*maps, "i"])
    return f"""%result = linalg.generic {{indexing_maps = [{all_maps}],
        iterator_types = ["parallel", "reduction"]}}
        ins({inputs} : {types}) outs(%start : tensor<3xi32>) {{
      ^bb0({arguments}, %sum: i32):
        {term}
        %more = arith.addi %term, %sum : i32
        linalg.yield %more : i32
      }} -> tensor<3xi32>"""


START, DATA = np.int32([5, -1, 2]), np.arange(48, dtype=np.int32).reshape(3, 16)
PRELUDE = """
    %c0 = arith.constant 0 : index
    %three = arith.constant 3 : i32
    %first = tensor.extract %start[%c0] : tensor<3xi32>
    %empty = tensor.empty() : tensor<3x16xi32>
    %threes = linalg.fill ins(%three : i32) outs(%empty : tensor<3x16xi32>) -> tensor<3x16xi32>
    %splat = arith.constant dense<3> : tensor<3x16xi32>"""
REDUCTIONS = {
    "fill": (reduce_rows("%threes"), START + 48),
    "product": (reduce_rows("%threes", "muli"), START * 3**16),
    "parity": (reduce_rows("%threes", "xori"), START),
    "splat": (reduce_rows("%splat"), START + 48),
    "run_time_fill": (
        "%terms = linalg.fill ins(%first : i32) outs(%empty : tensor<3x16xi32>) -> tensor<3x16xi32>\n"
        + reduce_rows("%terms"),
        START + 16 * START[0],
    ),
    "broadcast": (
        "%terms = linalg.broadcast ins(%start : tensor<3xi32>) outs(%empty : tensor<3x16xi32>)"
        " dimensions = [1]\n" + reduce_rows("%terms"),
        17 * START,
    ),
    "fused": (
        "%terms = arith.muli %threes, %splat : tensor<3x16xi32>\n" + reduce_rows("%terms"),
        START + 144,
    ),
    "folded": (
        """%zeros = arith.subi %data, %data : tensor<3x16xi32>
           %terms = arith.addi %zeros, %threes : tensor<3x16xi32>\n"""
        + reduce_rows("%terms"),
        START + 48,
    ),
    "unread_input": (
        generic_sum(
            "%data", "tensor<3x16xi32>", ["i, k"], "%x: i32", "%term = arith.muli %first, %three : i32"
        ),
        START + 48 * START[0],
    ),
    "scalar_input": (
        generic_sum(
            "%data, %first", "tensor<3x16xi32>, i32", ["i, k", ""], "%x: i32, %term: i32", "// It is given."
        ),
        START + 16 * START[0],
    ),
    "index": (
        generic_sum(
            "%data",
            "tensor<3x16xi32>",
            ["i, k"],
            "%x: i32",
            "%k = linalg.index 1 : index\n%term = arith.index_cast %k : index to i32",
        ),
        START + np.arange(16).sum(),
    ),
    "long": (
        """%space = tensor.empty() : tensor<3x20001xi32>
           %terms = linalg.fill ins(%three : i32) outs(%space : tensor<3x20001xi32>) -> tensor<3x20001xi32>
        """
        + reduce_rows("%terms").replace("3x16", "3x20001"),
        START + 3 * 20001,
    ),
    "dynamic": (
        """%length = arith.index_cast %first : i32 to index
           %space = tensor.empty(%length) : tensor<3x?xi32>
           %terms = linalg.fill ins(%three : i32) outs(%space : tensor<3x?xi32>) -> tensor<3x?xi32>
        """
        + reduce_rows("%terms").replace("3x16", "3x?"),
        START + 3 * START[0],
    ),
    "product_of_fills": (
        """%space = tensor.empty() : tensor<16xi32>
           %vector = linalg.fill ins(%first : i32) outs(%space : tensor<16xi32>) -> tensor<16xi32>
           %result = linalg.matvec ins(%threes, %vector : tensor<3x16xi32>, tensor<16xi32>)
             outs(%start : tensor<3xi32>) -> tensor<3xi32>""",
        START + 48 * START[0],
    ),
    "pool": (
        """%space = tensor.empty() : tensor<1x18x1xi32>
           %image = linalg.fill ins(%three : i32) outs(%space : tensor<1x18x1xi32>) -> tensor<1x18x1xi32>
           %window = tensor.empty() : tensor<16xi32>
           %from = tensor.expand_shape %start [[0, 1, 2]] output_shape [1, 3, 1]
             : tensor<3xi32> into tensor<1x3x1xi32>
           %sums = linalg.pooling_nwc_sum ins(%image, %window : tensor<1x18x1xi32>, tensor<16xi32>)
             outs(%from : tensor<1x3x1xi32>) -> tensor<1x3x1xi32>
           %result = tensor.collapse_shape %sums [[0, 1, 2]] : tensor<1x3x1xi32> into tensor<3xi32>""",
        START + 48,
    ),
    "evaluated": (
        """%space = tensor.empty() : tensor<3xi32>
           %from = linalg.fill ins(%three : i32) outs(%space : tensor<3xi32>) -> tensor<3xi32>
           %sums = linalg.reduce { arith.addi } ins(%threes : tensor<3x16xi32>) outs(%from : tensor<3xi32>)
             dimensions = [1]
           %result = arith.addi %sums, %start : tensor<3xi32>""",
        START + 51,
    ),
}


def test_a_reduction_over_one_value_takes_every_step(tmp_path: Path, device: str) -> None:
    source = "".join(
        f"""func.func @{name}(%start: tensor<3xi32>, %data: tensor<3x16xi32>) -> tensor<3xi32> {{
          {PRELUDE}
          {body}
          return %result : tensor<3xi32>
        }}"""
        for name, (body, _) in REDUCTIONS.items()
    )
    module = compile_for(device, tmp_path, source, may_be_general=True)
    got = {name: module.run(START, DATA, function=name)[0].tolist() for name in REDUCTIONS}
    assert got == {name: want.tolist() for name, (_, want) in REDUCTIONS.items()}


def test_one_element_that_is_reshaped_and_used_twice(device, tmp_path):
    source = """
    func.func @main(%x: tensor<30xf32>) -> (tensor<1x1xf32>, tensor<1x1xf32>) {
      %all = arith.addf %x, %x : tensor<30xf32>
      %slice = tensor.extract_slice %all[3] [1] [1] : tensor<30xf32> to tensor<1xf32>
      %cell = tensor.expand_shape %slice [[0, 1]] output_shape [1, 1] : tensor<1xf32> into tensor<1x1xf32>
      %y = arith.negf %cell : tensor<1x1xf32>
      return %cell, %y : tensor<1x1xf32>, tensor<1x1xf32>
    }"""
    results = compile_for(device, tmp_path, source).run(np.arange(30, dtype=np.float32), results=2)
    np.testing.assert_array_equal(results, [[[6]], [[-6]]])
