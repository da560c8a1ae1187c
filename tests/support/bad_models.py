"""Models that have to be refused, each with words of its message. They are also seeds of the IR fuzzer."""

import numpy as np
from ir import Output

BAD_MODELS = {}


def refused(*words):
    def register(build):
        BAD_MODELS[build.__name__] = (build, words)
        return build

    return register


def plus_x(ir, constant):
    return [ir.op("Add", ir.parameter("x", "1", "f32"), constant)]


@refused("node 'x'", "65 axes")
def too_many_axes(ir):
    return [ir.parameter("x", ",".join("1" * 65))]


@refused("node 'more'", "65 axes")
def too_many_axes_in_the_end(ir):
    return [ir.op("Unsqueeze", ir.parameter("x", ",".join("1" * 64)), 0, name="more")]


@refused("node 'x'", "too large")
def known_sizes_that_overflow_beside_an_open_one(ir):
    return [ir.parameter("x", f"?,{2**62},4")]


@refused("node 'x'", "'9..2' is no size")
def bounds_the_wrong_way_round(ir):
    return [ir.parameter("x", "9..2")]


@refused("node 'joined'", "too large")
def a_sum_of_sizes_that_overflows(ir):
    return [ir.op("Concat", *[ir.parameter("x", f"?,{2**48}")] * 2, axis=1, name="joined")]


@refused("node 'parts'", "does not split")
def lengths_that_overflow_on_an_open_axis(ir):
    return [Output(ir.op("VariadicSplit", ir.parameter("x", "?"), 0, [2**62] * 3, outputs=3, name="parts"), 2)]


@refused("node 'sizes'", "i32 cannot hold")
def a_size_that_its_type_cannot_hold(ir):
    return [ir.op("ShapeOf", ir.op("Broadcast", ir.parameter("x", "1"), [2**31]), output_type="i32", name="sizes")]


@refused("node 'sizes'", "output_type is nf4")
def sizes_as_codes(ir):
    return [
        ir.op(
            "Convert", ir.op("ShapeOf", ir.parameter("x", "1"), output_type="nf4", name="sizes"), destination_type="f32"
        )
    ]


@refused("node 'w'", "shape is missing")
def a_constant_with_no_shape(ir):
    constant = ir.const(np.float32([1, 2]), "w")
    del constant.find("data").attrib["shape"]
    return plus_x(ir, constant)


@refused("node 'relu'", "names no opset")
def a_version_that_is_no_number(ir):
    return [ir.op("Relu", ir.parameter("x", "1"), opset="X", name="relu")]


@refused("node 'sum'", "two of its input ports")
def ports_that_share_an_id(ir):
    total = ir.op("Add", ir.parameter("x", "1"), 1.0, name="sum")
    total.find("input/port").set("id", "8")
    return [total]


@refused("node 'relu'", "no edge goes to its input 0")
def an_input_with_no_edge(ir):
    relu = ir.op("Relu", ir.parameter("x", "1"), name="relu")
    ir.edges.clear()
    return [relu]


@refused("node 'sum'", "a list of 100000 numbers")
def a_list_of_axes_with_no_end(ir):
    return [ir.op("ReduceSum", ir.parameter("x", "1"), np.zeros(100_000, np.int8), name="sum")]


@refused("node 'huge'", "too large to compute")
def a_constant_that_no_memory_holds(ir):
    return plus_x(ir, ir.op("ReduceSum", ir.op("Exp", ir.op("Broadcast", 1.0, [2**20, 2**20], name="huge")), [0, 1]))


@refused("node 'counted'", "too large to compute")
def a_range_that_no_memory_holds(ir):
    return plus_x(ir, ir.op("Range", 0.0, 1e11, 1.0, name="counted"))


@refused("too large to compute")
def a_product_that_would_take_hours(ir):
    square = ir.op("Broadcast", 1.0, [2**13, 2**13])
    return plus_x(ir, ir.op("MatMul", square, square))


@refused("node 'huge'", "too large to compute")
def weights_that_no_memory_holds(ir):
    return [ir.op("MatMul", ir.parameter("x", "1,1"), ir.op("Broadcast", 1.0, [1, 2**34], name="huge"))]


@refused("node 'counted'", "a table of")
def a_range_that_an_input_makes_too_long(ir):
    return [ir.op("Range", 0, ir.op("Multiply", ir.parameter("x", "", "i64"), 2**36), 1, name="counted")]


@refused("node 'padded'", "a table of")
def an_edge_repeated_with_no_end(ir):
    return [ir.op("Pad", ir.parameter("x", "1"), [2**36], [0], pad_mode="edge", name="padded")]


@refused("node 'hot'", "a table of")
def a_depth_with_no_end(ir):
    return [ir.op("OneHot", ir.parameter("x", "0", "i64"), 2**36, 1.0, 0.0, axis=1, name="hot")]


@refused("node 'past'", "its input has shape [2], and its variable [?,?]")
def a_first_value_that_its_variable_cannot_hold(ir):
    return [ir.op("ReadValue", ir.parameter("x", "2"), variable_id="v", variable_shape="?,?", name="past")]
