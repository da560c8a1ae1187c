"""Keel as an execution provider of stock ONNX Runtime. The host's fallback is off wherever a test does not need it."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime_ep_keel as ep
import pytest
from apart import apart
from numpy.testing import assert_array_equal
from provider_models import ON_HOST, cache_update, parse, whole_numbers
from spied import AS_GPU, LIBRARY, Counts

from tools.ort import host_session, keel_devices, keel_session, onnxruntime

OLDEST, NEWEST = "1.27.0", "1.32.0"
WEIGHTS = whole_numbers(64, 64, seed=1)
LAYER = parse("(float[N,64] x) => (float[N,64] y) { [fc] y = MatMul(x, w) }", w=WEIGHTS)
SPLIT = parse(f"""(float[N,64] x) => (float[N,64] y) {{
    a = Neg(x) b = {ON_HOST}(a) c = Abs(x) d = Add(b, c) e = {ON_HOST}(d) f = Add(e, a) y = Add(f, d) }}""")


def through_split(x):
    return 3 * (np.abs(x) - 2 * x) - x


@pytest.fixture(scope="module", autouse=True)
def programs(cache, opencl):
    """The run on the oldest host shares the programs of this one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KEEL_SET", f"CACHE_DIR={os.environ.get('KEEL_TEST_PROGRAMS', cache)}")
        patch.delenv("KEEL_DEVICE", raising=False)
        assert list(keel_devices()) == ["cl:0", "cpu"]
        yield


def written(folder, kind):
    paths = sorted(folder.glob(f"{kind}-*.json"), key=lambda path: int(path.stem.split("-")[1]))
    return [json.loads(path.read_text()) for path in paths]


def regions(folder):
    return [sorted(region["nodes"]) for report in written(folder, "regions") for region in report["regions"]]


def first_device():
    """With no KEEL_DEVICE."""
    onnxruntime.register_execution_provider_library("any name", ep.get_library_path())
    device = next(device for device in onnxruntime.get_ep_devices() if device.ep_name in ep.get_ep_names())
    found = (device.ep_name, device.ep_metadata["device"], device.device.type.name)
    onnxruntime.unregister_execution_provider_library("any name")
    return found


@pytest.mark.parametrize("device", ["cl:0", "cpu"])
def test_a_model_runs_on_the_device_with_any_number_of_rows(device, tmp_path):
    session = keel_session(LAYER, device, KEEL_EXPLAIN_DIR=tmp_path)
    for rows in (3, 0, 1100, 3):
        x = whole_numbers(rows, 64)
        assert_array_equal(session.run(None, {"x": x})[0], x @ WEIGHTS)
    (explained,) = written(tmp_path, "steps")
    assert [(step["device"], step["nodes"][0]) for step in explained["steps"]] == [(device, "fc")]


def test_the_provider_can_be_asked_for_by_name(tmp_path):
    keel_devices()
    named = [(ep.get_ep_name(), {"device_id": "0", "KEEL_EXPLAIN_DIR": str(tmp_path)})]
    session = onnxruntime.InferenceSession(LAYER.SerializeToString(), providers=named, enable_fallback=0)
    x = whole_numbers(3, 64)
    assert_array_equal(session.run(None, {"x": x})[0], x @ WEIGHTS)
    assert regions(tmp_path) == [["fc"]]


def test_regions_are_the_fewest_that_make_no_cycle_and_each_node_left_has_a_reason(tmp_path, capfd):
    x = whole_numbers(2, 64)
    session = keel_session(SPLIT, "cpu", fallback=True, KEEL_EXPLAIN_DIR=tmp_path)
    assert_array_equal(session.run(None, {"x": x})[0], through_split(x))
    assert regions(tmp_path) == [["a", "c"], ["d"], ["f", "y"]]
    left = written(tmp_path, "regions")[0]["left"]
    assert [(node["node"], node["op"]) for node in left] == [("b", "ai.onnx.ml.Scaler"), ("e", "ai.onnx.ml.Scaler")]
    line = f"Keel leaves 2 of 7 nodes to ONNX Runtime. The first is node 'b' (Scaler): {left[0]['reason']}"
    assert line in capfd.readouterr().err
    with pytest.raises(Exception, match="fallback to CPU EP has been explicitly disabled"):
        keel_session(SPLIT, "cpu")


def test_quantised_weights_go_with_their_reader(tmp_path):
    model = parse(
        f"""(float[2,64] x) => (float[2,64] y) <float scale = {{0.5}}> {{
        w = DequantizeLinear(codes, scale) bias = DequantizeLinear(row, scale)
        a = Neg(x) b = {ON_HOST}(a) c = MatMul(b, w) d = {ON_HOST}(bias) y = Mul(c, d) }}""",
        codes=WEIGHTS.astype(np.int8),
        row=WEIGHTS[:1].astype(np.int8),
    )
    x = whole_numbers(2, 64)
    session = keel_session(model, "cpu", fallback=True, EXECUTION_MODE_HINT="ACCURACY", KEEL_EXPLAIN_DIR=tmp_path)
    assert_array_equal(session.run(None, {"x": x})[0], -x @ WEIGHTS * WEIGHTS[:1])
    assert regions(tmp_path) == [["a"], ["c", "w", "y"]]


def loop_model(op):
    return parse(
        f"""(float[2,64] x, int64 count, bool flag) => (float[2,64] y) {{
        outer = Abs(x)
        y = Loop<body = body (int64 i, bool going, float[2,64] carried) => (bool goes, float[2,64] next) {{
            goes = Identity(going)
            product = MatMul(carried, w)
            scaled = {op}(product)
            next = If<
                then_branch = add () => (float[2,64] sum) {{ sum = Add(scaled, outer) }},
                else_branch = subtract () => (float[2,64] difference) {{ difference = Sub(scaled, outer) }}>(flag)
        }}>(count, "", x) }}""",
        w=WEIGHTS,
    )


@pytest.mark.parametrize(
    ("op", "expected"), [("Neg", [["outer", "y"]]), (ON_HOST, [["goes", "product"], ["next"], ["outer"]])]
)
def test_a_loop_is_taken_whole_or_else_in_parts(op, expected, tmp_path):
    model = loop_model(op)
    session = keel_session(model, "cpu", fallback=op == ON_HOST, optimise=False, KEEL_EXPLAIN_DIR=tmp_path)
    for flag in (True, False):
        inputs = {"x": whole_numbers(2, 64), "count": np.array(2), "flag": np.array(flag)}
        assert_array_equal(session.run(None, inputs)[0], host_session(model).run(None, inputs)[0])
    assert regions(tmp_path) == expected


@pytest.mark.parametrize(
    "text",
    [
        f"(float[N,2] x) => (float[?,?] y) <float[1,2] a> {{ a = {ON_HOST}(x) y = Neg(a) }}",
        f"""(float[N,2] x) => (float[?,?] y) <int64 turns = {{3}}> {{
            y = Loop<body = body (int64 i, bool going, float[3,2] a) => (bool goes, float[?,2] next) {{
                goes = Identity(going) b = Neg(a) c = {ON_HOST}(b) next = Concat<axis=0>(c, c) }}>(turns, "", x) }}""",
    ],
    ids=["batch", "loop"],
)
def test_a_stale_size_inside_the_model_does_not_bind(text, tmp_path):
    model, inputs = parse(text), {"x": whole_numbers(3, 2)}
    session = keel_session(model, "cpu", fallback=True, KEEL_EXPLAIN_DIR=tmp_path)
    assert_array_equal(session.run(None, inputs)[0], host_session(model).run(None, inputs)[0])
    assert written(tmp_path, "steps")


def test_what_is_no_tensor_of_numbers_stays_with_the_host(tmp_path):
    model = parse("""(float[2,64] x, string[1] text) => (float[4,64] y, string[1] same) {
        a = Neg(x) pair = SequenceConstruct(a, x) joined = ConcatFromSequence<axis=0>(pair) y = Abs(joined)
        same = Identity(text) }""")
    session = keel_session(model, "cpu", fallback=True, KEEL_EXPLAIN_DIR=tmp_path)
    x = whole_numbers(2, 64)
    y, same = session.run(None, {"x": x, "text": np.array(["word"], object)})
    assert_array_equal(y, np.abs(np.concatenate([x, x])))
    assert same.tolist() == ["word"]
    assert "same" in [node["node"] for node in written(tmp_path, "regions")[0]["left"]]


def test_every_kind_of_attribute_and_port_arrives():
    model = parse(
        """(float16[2,3] x, bool[2,3] flags, int64[2] sizes, float[1] bias)
        => (float16[3,2] turned, float16[2,3] leaked, int64[2] shape, bool[2,3] same,
            int32[A,B] filled, float[1] more) {
        turned = Transpose<perm=[1,0]>(x)
        leaked = local.Leak(x)
        shape = Shape(x)
        same = Identity(flags)
        filled = ConstantOfShape<value=int32[1] {7}>(sizes)
        more = Einsum<equation="i,i->i">(bias, bias) }
        <domain: "local", opset_import: ["" : 21]> Leak (a) => (b) { b = LeakyRelu<alpha=0.25>(a) }""",
        bias=np.float32([3]),
    )
    ours, theirs = keel_session(model, "cpu", optimise=False), host_session(model)
    inputs = {"x": whole_numbers(2, 3).astype(np.float16), "flags": whole_numbers(2, 3) > 0}
    for more in ({"sizes": np.array([2, 5])}, {"sizes": np.array([0, 1]), "bias": np.float32([5])}):
        for got, expected in zip(ours.run(None, inputs | more), theirs.run(None, inputs | more), strict=True):
            assert_array_equal(got, expected, strict=True)


def test_a_list_of_texts_arrives():
    model = parse(
        """(float[2,1,3] x) => (float[2,2,1,4] y) {
        y = RNN<hidden_size=4, direction="bidirectional", activations=["Relu", "Tanh"]>(x, w, r) }""",
        w=whole_numbers(2, 4, 3),
        r=whole_numbers(2, 4, 4),
    )
    inputs = {"x": whole_numbers(2, 1, 3) / 8}
    ours, theirs = (session.run(None, inputs)[0] for session in (keel_session(model, "cpu"), host_session(model)))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_external_weights_are_not_needed_once_the_session_exists(tmp_path):
    model = onnx.load_from_string(LAYER.SerializeToString())
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    session = keel_session(tmp_path / "model.onnx", "cpu")
    (tmp_path / "weights").write_bytes(b"")
    x = whole_numbers(3, 64)
    assert_array_equal(session.run(None, {"x": x})[0], x @ WEIGHTS)


def test_options_are_properties_and_a_plan_states_contracts(tmp_path):
    x = np.full((1, 64), 1e5, np.float32)
    half = {"INFERENCE_PRECISION_HINT": "f16", "keel_narrowest": "YES"}
    assert not np.isfinite(keel_session(LAYER, "cpu", **half).run(None, {"x": x})[0]).any()
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps({"version": 1, "nodes": {"fc": {"acc": "f32", "src": "f32", "store": "f32"}}}))
    assert_array_equal(keel_session(LAYER, "cpu", KEEL_PLAN=plan, **half).run(None, {"x": x})[0], x @ WEIGHTS)
    plan.write_text(json.dumps({"version": 1, "nodes": {"other": {"acc": "f32"}}}))
    with pytest.raises(Exception, match="KEEL_PLAN: node 'other': the model has no node of this name"):
        keel_session(LAYER, "cpu", KEEL_PLAN=plan)


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ({"SPEED": "high"}, "there is no property 'SPEED'"),
        ({"PERF_COUNT": "perhaps"}, "property PERF_COUNT: 'perhaps' is neither YES nor NO"),
        ({"KEEL_PLAN": "missing.json"}, "missing.json"),
        ({"device_id": 3}, "device_id is 3, and the session's device has 0"),
        ({"KEEL_AUDIT": "YES"}, "run `keel audit`"),
    ],
)
def test_a_bad_option_is_refused(properties, message):
    with pytest.raises(Exception, match=message):
        keel_session(LAYER, "cpu", **properties)


def test_a_failed_run_names_the_node_and_leaves_the_session_usable():
    model = parse("(int64[N] rows) => (float[N,64] y) { [lookup] y = Gather(w, rows) }", w=WEIGHTS)
    session = keel_session(model, "cpu")
    with pytest.raises(Exception, match=r"INVALID_ARGUMENT.*lookup"):
        session.run(None, {"rows": np.array([1, 64])})
    assert_array_equal(session.run(None, {"rows": np.array([1, 63])})[0], WEIGHTS[[1, 63]])


def test_the_steps_are_timed_when_the_session_ends(capfd):
    keel_session(LAYER, "cpu", PERF_COUNT="YES").run(None, {"x": whole_numbers(3, 64)})
    assert "the steps of Keel's regions" in capfd.readouterr().err


def run_on_threads():
    shared = keel_session(SPLIT, fallback=True)

    def work(number):
        session = shared if number % 4 else keel_session(SPLIT, fallback=True)
        for turn in range(12):
            x = whole_numbers((3, 1100)[(number + turn) % 2], 64, seed=100 * number + turn)
            assert_array_equal(session.run(None, {"x": x})[0], through_split(x))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_threads_share_a_session_and_make_their_own():
    run_on_threads()


@pytest.mark.parametrize("device", ["cl:0", "cpu"])
@pytest.mark.parametrize(("rows", "misaligned"), [(8, 0), (8, 4), (2048, 0), (2048, 4)])
def test_one_buffer_may_be_an_input_and_an_output(device, rows, misaligned):
    memory = np.zeros(rows * 64 + 32, np.float32)
    start = -memory.ctypes.data % 64 // 4 + misaligned
    cache, expected = memory[start : start + rows * 64].reshape(1, rows, 64), np.zeros((1, rows, 64), np.float32)
    session = keel_session(cache_update(), device)
    binding, value = session.io_binding(), onnxruntime.OrtValue.ortvalue_from_numpy(cache)
    binding.bind_ortvalue_input("past", value)
    binding.bind_ortvalue_output("present", value)
    for turn in range(4):
        row = expected[:, turn : turn + 1] = whole_numbers(1, 1, 64, seed=turn)
        binding.bind_cpu_input("row", row)
        binding.bind_cpu_input("place", np.array([[[0, turn]]]))
        session.run_with_iobinding(binding)
        assert_array_equal(cache, expected)
    assert np.count_nonzero(memory) == np.count_nonzero(expected)


def run_bound(on_device):
    """Gives the bytes that runs moved, and the buffers that they made, once their tensors were in place."""
    memory = keel_devices()["cl:0"].memory_info(onnxruntime.OrtDeviceMemoryType.DEFAULT)
    place = ("gpu", memory.device_id, memory.device_vendor_id) if on_device else ()
    x = whole_numbers(1100, 64)
    first, second = (onnxruntime.OrtValue.ortvalue_from_shape_and_type(x.shape, x.dtype, *place) for _ in range(2))
    first.update_inplace(x)
    session = keel_session(parse("(float[N,64] x) => (float[N,64] y) { y = Add(x, x) }"))
    binding = session.io_binding()
    for turn in range(5):
        if turn == 2:
            counts = Counts()
        binding.bind_ortvalue_input("x", first)
        binding.bind_ortvalue_output("y", second)
        session.run_with_iobinding(binding)
        first, second = second, first
    moved = (counts.read_bytes + counts.written_bytes + counts.mapped_bytes + counts.copies, counts.buffers)
    assert counts.launches == 3
    assert_array_equal(binding.copy_outputs_to_cpu()[0], x * 32)
    return moved


def use_a_cpu():
    assert first_device() == ("KeelExecutionProvider", "cl:0", "CPU")
    assert run_bound(False) == (0, 0)


def test_a_cpu_is_listed_and_uses_large_tensors_where_they_lie():
    apart(use_a_cpu, LD_PRELOAD=str(LIBRARY))


def use_a_gpu():
    assert first_device() == ("KeelExecutionProvider", "cl:0", "GPU")
    assert run_bound(True) == (0, 0)
    # From its second run on, the host plans the tensors between regions into one allocation.
    run_on_threads()
    model = parse(
        "(float[N] x, int64[2] sizes) => (float[A,B] y, int64[1] count) { y = Reshape(x, sizes) count = Shape(x) }"
    )
    session = keel_session(model)
    for sizes in ([2, 3], [3, 2], [0, 1]):
        x = whole_numbers(np.prod(sizes))
        y, count = session.run(None, {"x": x, "sizes": np.array(sizes)})
        assert_array_equal(y, x.reshape(sizes), strict=True)
        assert count == len(x)


def test_a_gpu_keeps_bound_tensors_and_shares_a_model_with_the_host():
    apart(use_a_gpu, LD_PRELOAD=str(LIBRARY), **AS_GPU)


def test_the_oldest_host_passes_too(require, cache):
    page = (Path(__file__).parents[2] / "docs/onnxruntime.md").read_text()
    assert f"{OLDEST} and {NEWEST}" in page
    if "KEEL_TEST_PROGRAMS" in os.environ:
        assert onnxruntime.__version__ == OLDEST
        return
    assert onnxruntime.__version__ == NEWEST
    oldest = Path(os.environ["KEEL_DEV_CACHE"]) / f"onnxruntime-{OLDEST}"
    require(oldest.exists(), "./dev test hosts installs it")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", __file__],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(oldest), *sys.path]), "KEEL_TEST_PROGRAMS": str(cache)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout
