"""The built-in tables against what really imports, and what `--exact` really puts on the NPU."""

from onnx.helper import make_node

from dev.command import ALL_ON_NPU
from dev.tflite import schema
from tests.check.support import backends, check, floats, onnx_model, table, write
from tests.imports.graph import FLOAT, Graph
from tests.support import MATMUL


def wrongly_kept_on_the_host(paths, *flags):
    """The operators that the screen rules out, in models of which the compiler still puts a part on the NPU.

    In each model that is compiled, the screen rules out every operator, so any such part is theirs.
    """
    reports = zip(paths, backends(check(*paths, *flags)), strict=True)
    ruled_out = [path for path, report in reports if report["npuCoverage"] == "cpu-only"]
    assert ruled_out
    compiled = backends(check(*ruled_out, "--exact", ALL_ON_NPU, *flags))
    return {op["op"] for report in compiled if report["npuPlacementPctReal"] for op in report["ops"]}


def test_a_table_that_lacks_a_placed_operator_is_caught(tmp_path):
    lacking = table(tmp_path / "t.json", "mlir", ["tosa.add"])
    assert "linalg.matmul" in wrongly_kept_on_the_host([MATMUL], lacking)


#: Each has the arguments %x and %y of the type !t and %i of the type !i, and defines %r.
UNSTRUCTURED = {
    "stablehlo.sort": """%r = "stablehlo.sort"(%x) ({ ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %c = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %c : tensor<i1> }) {dimension = 0 : i64} : (!t) -> !t""",
    "iree_linalg_ext.sort": """%r = iree_linalg_ext.sort dimension(0) ins(%x : !t) outs(%y : !t) {
        ^bb0(%a: f32, %b: f32): %c = arith.cmpf olt, %a, %b : f32  iree_linalg_ext.yield %c : i1 } -> !t""",
    "iree_linalg_ext.scan": """%e = tensor.empty() : tensor<f32>
        %r, %s = iree_linalg_ext.scan dimension(0) inclusive(true)
        ins(%x : !t) outs(%y, %e : !t, tensor<f32>) {
        ^bb0(%a: f32, %b: f32): %c = arith.addf %a, %b : f32
        iree_linalg_ext.yield %c : f32 } -> !t, tensor<f32>""",
    "iree_linalg_ext.topk": """%r, %s = iree_linalg_ext.topk dimension(0) ins(%x : !t) outs(%y, %i : !t, !i) {
        ^bb0(%a: f32, %b: f32): %c = arith.cmpf ogt, %a, %b : f32
        iree_linalg_ext.yield %c : i1 } -> !t, !i""",
}


def test_mlir_operations_that_are_not_listed_stay_on_the_host(tmp_path):
    header = "!t = tensor<64xf32> !i = tensor<64xi32> func.func @main(%x: !t, %y: !t, %i: !i) -> !t"
    programs = {name: f"{header} {{ {body}\n return %r : !t }}" for name, body in UNSTRUCTURED.items()}
    paths = [write(tmp_path / f"{name}.mlir", text) for name, text in programs.items()]
    reports = backends(check(*paths, "--exact", ALL_ON_NPU))
    assert [(it["basis"], it["npuCoverage"]) for it in reports] == [("compiled", "cpu-only")] * len(paths)


def test_an_onnx_operator_of_another_domain_is_not_taken_for_the_standard_one(tmp_path):
    model = onnx_model([make_node("Relu", ["x"], ["y"], domain="mine")], [floats("x", [64])])
    model.graph.output[0].CopyFrom(floats("y", [64]))
    model.opset_import.add(domain="mine", version=1)
    [issue] = check(write(tmp_path / "m.onnx", model.SerializeToString()), status=1)["issues"]
    assert "mine::Relu" in issue["message"]


def test_the_screen_and_compile_agree_on_every_tflite_operator(tmp_path):
    """Each gets the form that most operators have, which many refuse."""
    paths = []
    for name in sorted(name for name in vars(schema.BuiltinOperator) if name.isupper()):
        graph = Graph(FLOAT)
        x = graph.x()
        paths.append(write(tmp_path / f"{name}.tflite", graph.file(graph.op(name, [x], graph.like(x)))))
    screened = check(*paths, status=1)
    assert {report["npuCoverage"] for report in backends(screened)} == {"full-eligible"}
    assert check(*paths, "--exact", status=1)["issues"] == screened["issues"]
    refused = [path for path in paths if str(path) not in {it["source"] for it in screened["data"]["models"]}]
    for path, issue in zip(refused, screened["issues"], strict=True):
        assert f"cannot be imported: {path.stem} (" in issue["message"] or path.stem in {
            "CUSTOM",
            "VAR_HANDLE",
        }
