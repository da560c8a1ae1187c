"""If, Loop and TensorIterator, in files that stock OpenVINO writes, against NumPy and against stock OpenVINO itself."""

import itertools
import json
from xml.etree import ElementTree as Xml

import keel
import keel.openvino
import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
from apart import apart
from ir import Ir, random
from oracle import IN_F32
from spied import AS_GPU, LIBRARY, current_spy


def floats(*shape, name=None):
    return ops.parameter(list(shape), np.float32, name=name)


def out(source):
    return (source if isinstance(source, ov.Node) else ops.constant(source)).output(0)


def make_loop(trips, parameters, condition, *results, first=True, counter=-1):
    """`counter` is the place of the current iteration among the parameters."""
    loop = ops.loop(out(trips), out(first))
    loop.set_function(ov.Model([out(condition), *(each.output(0) for each in results)], parameters))
    loop.set_special_body_ports([counter, 0])
    return loop


def make_if(condition, x, then, otherwise):
    parameters = [ops.parameter(x.get_output_partial_shape(0), np.float32) for _ in range(2)]
    results = [ops.result(then(parameters[0])), ops.result(otherwise(parameters[1]))]
    node = ops.if_op(out(condition))
    node.set_then_body(ov.Model(results[:1], parameters[:1]))
    node.set_else_body(ov.Model(results[1:], parameters[1:]))
    node.set_input(out(x), *parameters)
    return node.set_output(*results).get_node()


def save(folder, outputs, parameters):
    ov.save_model(ov.Model(outputs, parameters), folder / "model.xml", compress_to_fp16=False)
    return folder / "model.xml"


def check(core, device, path, inputs, expected, stock=True):
    runs = [core.compile_model(path, device, IN_F32)]
    if stock:
        runs.append(ov.Core().compile_model(path, "CPU", IN_F32))
    for run in runs:
        results = run(inputs)
        assert len(results) == len(expected)
        for index, wanted in enumerate(expected):
            np.testing.assert_allclose(results[index], np.float32(wanted), rtol=1e-5, atol=1e-5, strict=True)


def scan(folder, start=0, end=-1, stride=1, part_size=1):
    """total = total / 2 + slice + iteration. Gives the last total, and all of them."""
    x, total = floats(2, 6, name="x"), floats(2, part_size, name="total")
    trips, first = ops.parameter([], np.int64, name="trips"), ops.parameter([], bool, name="first")
    count, part, carried = ops.parameter([], np.int64, name="count"), floats(2, part_size), floats(2, part_size)
    halved = ops.multiply(carried, np.float32(0.5), name="halved")
    step = ops.add(ops.add(halved, part), ops.convert(count, np.float32), name="step")
    loop = make_loop(trips, [count, part, carried], True, step, first=first, counter=0)
    loop.set_friendly_name("loop")
    loop.set_sliced_input(part, out(x), start, stride, part_size, end, 1)
    loop.set_merged_input(carried, out(total), out(step))
    outputs = [loop.get_iter_value(out(step), -1), loop.get_concatenated_slices(out(step), 0, 1, 1, -1, 1)]
    loop.validate_and_infer_types()
    return save(folder, outputs, [x, total, trips, first])


def scanned(x, total, starts):
    totals = [total[:, :0]]
    for count, start in enumerate(starts):
        total = total / 2 + x[:, start : start + total.shape[1]] + count
        totals.append(total)
    return total, np.concatenate(totals, 1)


def edit(path, change):
    tree = Xml.parse(path)
    change(next(layer for layer in tree.iter("layer") if layer.get("type") in ("If", "Loop")))
    tree.write(path)
    return path


@pytest.fixture(params=["cl:0", "cpu"])
def device(request, opencl):
    return request.param


# Stock's CPU plugin takes only slices that tile the whole axis, and concatenates only parts of size 1.
@pytest.mark.parametrize(
    ("slices", "trips", "starts", "stock"),
    [
        ({}, 6, range(6), True),
        ({}, 4, range(4), True),
        ({"start": -1, "end": 0, "stride": -1}, 6, range(5, -1, -1), True),
        ({}, -1, range(6), False),
        ({"stride": 2, "part_size": 2}, 3, [0, 2, 4], False),
        ({"start": -2, "end": 1, "stride": -2, "part_size": 2}, -1, [3, 1], False),
        ({"start": 1, "end": 4, "part_size": 2}, -1, [1, 2, 3], False),
        ({}, 0, [], False),
    ],
)
def test_a_loop_over_slices(core, device, tmp_path, slices, trips, starts, stock):
    x, total = random(2, 6), random(2, slices.get("part_size", 1), seed=1)
    inputs = [x, total, np.array(trips), np.array(True)]
    check(core, device, scan(tmp_path, **slices), inputs, scanned(x, total, starts), stock)


def test_one_request_runs_any_number_of_iterations(core, device, tmp_path):
    request = core.compile_model(scan(tmp_path), device, IN_F32).create_infer_request()
    for seed, (trips, first) in enumerate([(3, True), (3, True), (5, False), (6, True), (1, True)]):
        x, total = random(2, 6, seed=seed), random(2, 1, seed=seed)
        results = request.infer([x, total, np.array(trips), np.array(first)])
        for index, wanted in enumerate(scanned(x, total, range(trips * first))):
            np.testing.assert_allclose(results[index], wanted, atol=1e-5, strict=True)
    for trips, words in [(7, "has only 6 slices"), (-2, "trip count is -2")]:
        with pytest.raises(keel.InputError, match=f"'loop'.*{words}"):
            request.infer([x, total, np.array(trips), np.array(True)])


def test_a_loop_that_first_runs_in_a_later_inference_of_a_stateful_model(core, device, tmp_path):
    x, trips, carried = floats(2, 4), ops.parameter([], np.int64), floats(2, 4)
    step = ops.add(carried, np.float32(1))
    loop = make_loop(trips, [carried], True, step)
    loop.set_merged_input(carried, out(ops.multiply(x, np.float32(2))), out(step))
    last = loop.get_iter_value(out(step), -1)
    loop.validate_and_infer_types()
    count = ops.assign(ops.add(ops.read_value(ops.constant(np.float32([0])), "count"), np.float32(1)), "count")
    model = ov.Model([ops.result(ops.multiply(last, np.float32(10)))], [count], [x, trips])
    ov.save_model(model, tmp_path / "model.xml", compress_to_fp16=False)
    request = core.compile_model(tmp_path / "model.xml", device, IN_F32).create_infer_request()
    for value, times in enumerate([0, 0, 3, 0, 2]):
        result = request.infer([np.full((2, 4), value, np.float32), np.array(times)])[0]
        np.testing.assert_array_equal(result, np.full((2, 4), 10 * (2 * value + times)))


def test_a_body_gives_a_slice_that_was_once_its_whole_tensor(core, device, tmp_path):
    def first_rows(x):
        return ops.slice(ops.softmax(x, 1), *np.int64([[0], [2], [1], [0]]))

    x, flag = floats(-1, 4), ops.parameter([], bool)
    path = save(tmp_path, [out(make_if(flag, x, first_rows, ops.relu))], [x, flag])
    request = core.compile_model(path, device, IN_F32).create_infer_request()
    for rows in 2, 200_000, 2:
        powers = np.exp(given := random(rows, 4))[:2]
        result = request.infer([given, np.array(True)])[0]
        np.testing.assert_allclose(result, powers / powers.sum(1, keepdims=True), atol=1e-6, strict=True)


def test_an_output_can_be_concatenated_in_reverse(core, tmp_path):
    path = edit(scan(tmp_path), change("port_map/output[@axis]", start="-1", end="0", stride="-1"))
    x, total = random(2, 6), random(2, 1)
    last, totals = scanned(x, total, range(6))
    check(core, "cpu", path, [x, total, np.array(6), np.array(True)], [last, totals[:, ::-1]])


def doubling(folder, size, condition=None):
    """Doubles a vector until its largest element reaches 100."""
    x, carried = floats(size), floats(size)
    doubled = ops.add(carried, carried)
    goes_on = ops.less(ops.reduce_max(doubled, 0), np.float32(100)) if condition is None else condition
    loop = make_loop(np.int64(-1), [carried], goes_on, doubled)
    loop.set_merged_input(carried, out(x), out(doubled))
    last = loop.get_iter_value(out(doubled), -1)
    loop.validate_and_infer_types()
    return save(folder, [ops.reduce_sum(last, 0).output(0)], [x])


def test_a_condition_that_the_device_computes(core, device, tmp_path):
    check(core, device, doubling(tmp_path, 3), [np.float32([1, -2, 3])], [2 * 64])


def test_a_loop_that_cannot_end_is_refused(core, tmp_path):
    with pytest.raises(keel.InputError, match="it would never end"):
        core.compile_model(doubling(tmp_path, 3, True), "cpu")([np.float32([1, 2, 3])])


def bytes_read(path, cache, size, values):
    request = keel.compile_model(path, "cl:0", {"CACHE_DIR": cache, **IN_F32}).create_infer_request()
    found = []
    for value in values:
        current_spy().read_bytes = 0
        found.append((float(request.infer([np.full(size, value, np.float32)])[0]), current_spy().read_bytes))
    return found


@pytest.mark.usefixtures("opencl")
def test_only_conditions_are_read_back(tmp_path, cache):
    size = 4096
    path = doubling(tmp_path, size)
    runs, _ = apart(bytes_read, path, cache, size, (1, 64, 1), LD_PRELOAD=str(LIBRARY), **AS_GPU)
    (one_sum, one_iteration), (seven_sum, seven_iterations) = runs[1:]
    assert one_sum == seven_sum == 128 * size
    # The vector alone has 16 KiB.
    assert 0 < one_iteration < seven_iterations < 1024


def test_a_shape_that_grows_with_each_iteration(core, device, tmp_path):
    x, carried = floats(1, 2), floats(-1, 2)
    longer = ops.concat([carried, ops.reduce_sum(carried, 0, keep_dims=True)], 0)
    loop = make_loop(np.int64(3), [carried], True, longer)
    loop.set_merged_input(carried, out(x), out(longer))
    last = loop.get_iter_value(out(longer), -1)
    loop.validate_and_infer_types()
    # The length must not be taken for the constant that it is in the first iteration.
    mean = ops.divide(last, ops.convert(ops.gather(ops.shape_of(last), 0, 0), np.float32))
    path = save(tmp_path, [mean.output(0)], [x])
    check(core, device, path, [np.float32([[4, -8]])], [np.outer([1, 1, 2, 4], [1, -2])])


def test_a_branch_inside_loops_with_quantised_weights(core, device, tmp_path):
    codes = np.random.default_rng(0).integers(-127, 128, (32, 32)).astype(np.int8)
    scales = np.abs(random(32, 1)) / 256

    def layer(x):
        weights = ops.multiply(ops.convert(ops.constant(codes), np.float32), scales)
        return ops.matmul(x, weights, False, True, name="product")

    def repeated(x, trips, step):
        carried = floats(1, 32)
        result = step(carried)
        loop = make_loop(np.int64(trips), [carried], True, result)
        loop.set_merged_input(carried, out(x), out(result))
        last = loop.get_iter_value(out(result), -1)
        loop.validate_and_infer_types()
        return last.get_node()

    def branch(x):
        return make_if(ops.greater(ops.reduce_sum(x, [0, 1]), np.float32(0)), x, layer, ops.negative)

    x = floats(1, 32)
    path = save(tmp_path, [out(repeated(x, 2, lambda inner: repeated(inner, 3, branch)))], [x])
    given = wanted = -np.abs(random(1, 32))
    for _ in range(6):
        wanted = wanted @ (codes * scales).T if wanted.sum() > 0 else -wanted
    check(core, device, path, [given], [wanted])


def choice(folder):
    x, flag = floats(2, 3, name="x"), ops.parameter([], bool)
    node = make_if(flag, x, lambda x: ops.reduce_sum(x, 0), lambda x: ops.multiply(x, np.float32(3), name="tripled"))
    node.set_friendly_name("choice")
    return save(folder, [out(node)], [x, flag])


@pytest.mark.parametrize("flag", [True, False])
def test_branches_of_different_ranks(core, device, tmp_path, flag):
    x = random(2, 3)
    check(core, device, choice(tmp_path), [x, np.array(flag)], [x.sum(0) if flag else x * 3], stock=False)


def test_old_releases_number_the_outputs_of_an_if_from_0(core, tmp_path):
    def renumber(layer):
        for side in ("then", "else"):
            layer.find(f"{side}_port_map/output").set("external_port_id", "0")

    x = random(2, 3)
    check(core, "cpu", edit(choice(tmp_path), renumber), [x, np.array(False)], [x * 3], stock=False)


def test_reshape_reaches_the_bodies_of_that_model_alone(core, tmp_path):
    model = core.read_model(scan(tmp_path))
    before = core.compile_model(model, "cpu")
    model.reshape({"x": [3, 4], "total": [3, 1]})
    assert str(model.output(0).partial_shape) == "[3,1]"
    for compiled, rows in [(core.compile_model(model, "cpu"), 3), (before, 2)]:
        x, total = random(rows, 12 // rows), random(rows, 1)
        results = compiled([x, total, np.array(4), np.array(True)])
        np.testing.assert_allclose(results[1], scanned(x, total, range(4))[1], atol=1e-5, strict=True)


@pytest.mark.parametrize("node", ["tripled", "choice"])
def test_a_plan_reaches_the_bodies_of_that_compiled_model_alone(core, tmp_path, node):
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps({"version": 1, "nodes": {node: {"store": "f16"}}}))
    model, inputs = core.read_model(choice(tmp_path)), [np.full((2, 3), 1 + 2**-20, np.float32), np.array(False)]
    narrowest = {"KEEL_NARROWEST": True}
    rounded = core.compile_model(model, "cpu", {**narrowest, "KEEL_PLAN": str(plan)})(inputs)[0]
    np.testing.assert_array_equal(rounded, 3)
    np.testing.assert_array_equal(core.compile_model(model, "cpu", narrowest)(inputs)[0], inputs[0] * 3)


def launches(path, cache, names):
    found = []
    for name in names:
        compiled = keel.compile_model(path, "cl:0", {"CACHE_DIR": cache, "KEEL_FALLBACK": name, "KEEL_CHAIN": False})
        inputs = [np.ones((2, 3), np.float32), np.array(False)]
        compiled(inputs)
        current_spy().launches = 0
        assert (compiled(inputs)[0] == 3).all()
        found.append(current_spy().launches)
    return found


@pytest.mark.usefixtures("opencl")
def test_the_fallback_reaches_the_bodies(tmp_path, cache):
    (usual, named, whole), _ = apart(launches, choice(tmp_path), cache, ("", "tripled", "If"), LD_PRELOAD=str(LIBRARY))
    assert whole <= named < usual


def change(where, **attributes):
    return lambda layer: layer.find(where).attrib.update(attributes)


def remove(parent, child):
    return lambda layer: layer.find(parent).remove(layer.find(parent).find(child))


def repeat(parent, child):
    return lambda layer: layer.find(parent).append(layer.find(parent).find(child))


STEP = "body/layers/layer[@name='step']"
DAMAGE = [
    (scan, remove(".", "body"), "the section <body> is missing"),
    (scan, repeat(".", "port_map"), "has the section <port_map> twice"),
    (scan, remove("port_map", "input[@axis]"), "no entry feeds the Parameter"),
    (scan, repeat("port_map", "input[@axis]"), "two entries feed the Parameter"),
    (scan, remove("port_map", "output[@axis]"), "no entry gives output 1"),
    (scan, repeat("port_map", "output[@axis]"), "two entries give output 1"),
    (scan, repeat("port_map", "output[@purpose]"), "two entries have the purpose execution_condition"),
    (scan, repeat("back_edges", "edge"), "is sliced or has one already"),
    (scan, change("port_map/input[@axis]", external_port_id="9"), "there is no input port with the id '9'"),
    (scan, change("port_map/input[@axis]", external_port_id="0"), "is f32, and is given i64"),
    (scan, change("port_map/input[@axis]", internal_layer_id="99"), "no Parameter in the body with the id '99'"),
    (scan, change("port_map/input[@axis]", stride="0"), "a stride of 0"),
    (scan, change("port_map/input[@axis]", axis="2"), "axis 2 is outside a tensor of rank 2"),
    (scan, change("port_map/input[@axis]", skip="1"), "does not act on its attribute skip"),
    (scan, change("port_map/input[@purpose]", purpose="other"), "attribute purpose is 'other'"),
    (scan, change("port_map/output[@axis]", start="1"), "must fill its axis"),
    (scan, change("back_edges/edge", **{"from-layer": "0"}), "no Result in the body with the id '0'"),
    (scan, change(STEP, type="Twist"), "body: unknown op: Keel has no Twist (node 'step')"),
    (scan, change(f"{STEP}/data", axis="1"), "body: node 'step' (Add): Keel does not act on its attribute axis"),
    (choice, remove(".", "else_port_map"), "the section <else_port_map> is missing"),
    (choice, change("then_port_map/input", axis="0"), "does not act on its attribute axis"),
]


@pytest.mark.parametrize(("build", "damage", "words"), DAMAGE, ids=[each[2] for each in DAMAGE])
def test_a_damaged_layer_gets_one_clear_error(core, tmp_path, build, damage, words):
    with pytest.raises(keel.InputError, match=r"model.xml: node '(loop|choice)' \((Loop|If)\): ") as error:
        core.read_model(edit(build(tmp_path), damage))
    assert words in str(error.value)


def looped(ir, body, result):
    """A Loop around a body that has no Parameter."""
    loop = ir.op("Loop", np.int64(1), ir.op("Convert", 1.0, destination_type="boolean"), opset=5)
    entry = {"external_port_id": "20", "internal_layer_id": body.op("Result", result).get("id")}
    Xml.SubElement(Xml.SubElement(loop, "port_map"), "output", entry)
    Xml.SubElement(loop, "body").extend(body.net)
    return loop


def test_a_variable_inside_a_body_is_refused_by_name(core, tmp_path):
    ir, body = Ir(tmp_path), Ir(tmp_path)
    held = body.op("ReadValue", variable_id="memory", variable_type="f32", variable_shape="2")
    with pytest.raises(keel.InputError, match="no variable inside a body, and this is 'memory'"):
        core.read_model(ir.save(looped(ir, body, held)))


def test_loops_nest_only_so_deep(core, tmp_path):
    body = Ir(tmp_path)
    result = body.const(np.int64(1))
    for _ in range(5):
        outer = Ir(tmp_path)
        body, result = outer, looped(outer, body, result)
    with pytest.raises(keel.InputError, match="nested at most 4 deep"):
        core.read_model(body.save(result))


def test_inside_stock_openvino_control_flow_stays_with_the_host(tmp_path, opencl, cache):
    report = keel.openvino.offload(ov.Core().read_model(scan(tmp_path)), opencl, {"CACHE_DIR": cache})
    assert [(each.node, each.reason) for each in report.left] == [("loop", "control flow stays with OpenVINO")]


@pytest.mark.parametrize("stride", [1, -1])
def test_a_tensor_iterator_runs_once_for_each_slice(core, tmp_path, stride):
    x, total, part, carried = floats(2, 6), floats(2, 1), floats(2, 1), floats(2, 1)
    step = ops.add(ops.multiply(carried, np.float32(0.5)), part)
    iterator = ops.tensor_iterator()
    iterator.set_function(ov.Model([step], [part, carried]))
    slices = (0, 1, 1, -1, 1) if stride > 0 else (-1, -1, 1, 0, 1)
    iterator.set_sliced_input(part, out(x), *slices)
    iterator.set_merged_input(carried, out(total), out(step))
    outputs = [iterator.get_iter_value(out(step), -1), iterator.get_concatenated_slices(out(step), *slices)]
    path = save(tmp_path, outputs, [x, total])
    assert list(core.read_model(path).outputs[1].shape) == [2, 6]

    inputs = [random(2, 6), random(2, 1, seed=1)]
    totals = list(
        itertools.accumulate(inputs[0].T[::stride], lambda last, new: last / 2 + new, initial=inputs[1][:, 0])
    )
    check(core, "cpu", path, inputs, [totals[-1][:, None], np.transpose(totals[1:][::stride])])
