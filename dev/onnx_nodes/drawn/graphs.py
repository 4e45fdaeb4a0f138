"""Operators that need other nodes around them or in them."""

from onnx import parser

from dev.onnx_nodes.drawn.draw import Draw, Node, draws, longs


def graph(text: str) -> list[str]:
    return text.strip().splitlines()


@draws("Scan", 2)
def scan(d: Draw) -> Node:
    shape, axis = d.shape(2, 3), d.number(0, 1)
    body = parser.parse_graph(
        "body (float[] old, float[] new) => (float[] total, float[] each) "
        "{ total = Sub(new, old) each = Abs(total) }"
    )
    attributes = {
        "body": body,
        "num_scan_inputs": 1,
        "scan_input_axes": [axis],
        "scan_input_directions": d.maybe([d.number(0, 1)]),
        "scan_output_axes": d.maybe([d.axis(len(shape))]),
        "scan_output_directions": d.maybe([d.number(0, 1)]),
    }
    return Node([d.floats(shape[:axis] + shape[axis + 1 :]), d.floats(shape)], attributes, 2)


@draws("SequenceInsert", 2)
def edit(d: Draw) -> Node:
    shape = d.shape()
    nodes = f"""
        none = SequenceEmpty <dtype = 1> ()
        one = SequenceInsert(none, x2)
        last = SequenceAt(one, x5)
        two = SequenceConstruct(x0, x1)
        three = SequenceInsert(two, last, x3)
        rest = SequenceErase(three, x4)
        y0 = ConcatFromSequence <axis = {d.axis(len(shape))}, new_axis = {d.number(0, 1)}> (rest)
        y1 = SequenceLength(rest)
    """
    places = map(longs, (d.number(-2, 2), d.axis(3), d.axis(1)))
    return Node([*(d.floats(shape) for _ in range(3)), *places], results=2, nodes=graph(nodes))


@draws("SplitToSequence")
def split(d: Draw) -> Node:
    x = d.floats(d.shape(2))
    nodes = f"""
        parts = SplitToSequence <axis = {d.axis(x.ndim)}, keepdims = {d.number(0, 1)}> (x0)
        y0 = ConcatFromSequence <axis = 0> (parts)
    """
    return Node([x], nodes=graph(nodes))


@draws("SequenceMap")
def each(d: Draw) -> Node:
    shape = d.shape()
    nodes = """
        parts = SequenceConstruct(x0, x1)
        mapped = SequenceMap <body = body (float[] a) => (float[] b) { b = Neg(a) }> (parts)
        y0 = ConcatFromSequence <axis = 0> (mapped)
    """
    return Node([d.floats(shape), d.floats(shape)], nodes=graph(nodes))


@draws("Constant")
def constant(d: Draw) -> Node:
    nodes = [f"term = Constant <value_floats = {d.floats([3]).tolist()}> ()", "y0 = Add(x0, term)"]
    return Node([d.floats([3])], nodes=nodes)
