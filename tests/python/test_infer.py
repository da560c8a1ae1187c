"""Inputs, outputs, and who owns their memory."""

import gc
import tracemalloc
import weakref

import keel as ov
import numpy as np
import pytest
import small_models
from ir import Ir


def test_each_device_gives_the_result(core, layer, device):
    compiled = core.compile_model(layer.path, device)
    assert compiled(layer.inputs)[0] == layer.right()
    assert compiled.get_property("EXECUTION_DEVICES") == [device]


def test_steps_that_differ_only_in_the_sign_of_a_zero_share_no_kernel(core, tmp_path, device):
    ir = Ir(tmp_path)
    products = [
        ir.op("Multiply", ir.parameter(name, "4"), ir.const(np.float32(zero)), opset=1)
        for name, zero in (("x", 0.0), ("y", -0.0))
    ]
    results = core.compile_model(ir.save(*products), device)([np.ones(4, np.float32)] * 2)
    assert [np.signbit(results[i]).tolist() for i in range(2)] == [[False] * 4, [True] * 4]


def test_inputs_go_by_name_position_or_port(core, compiled, layer):
    x, bias = layer.x, layer.bias
    unread = core.read_model(layer.path)
    for inputs in (
        [x, bias],
        (x.tolist(), ov.Tensor(bias)),
        {1: bias, "x": x},
        {compiled.input(0): x, unread.input("bias"): bias},
    ):
        assert compiled.infer_new_request(inputs)[0] == layer.right()


def test_results_go_by_name_position_or_port(compiled, layer):
    results = compiled(layer.inputs)
    assert results[0] is results["sum"] is results["total"] is results[compiled.output(0)] is results[-2]
    assert list(results) == compiled.outputs
    assert list(results.values())[1] is results.to_tuple()[1] is results["product"]
    assert results.names() == ({"sum", "total"}, {"product"})
    assert ("sum" in results, "x" in results, compiled.input(0) in results, 2 in results) == (True, False, False, False)
    with pytest.raises(KeyError, match="'sum', 'product'"):
        results["y"]


@pytest.mark.parametrize("name", ["f32", "f16", "f64", "boolean", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"])
def test_every_type_goes_in_and_comes_out(echo, name):
    values = np.array([0, 1, 100]).astype(ov.Type(name).to_dtype())
    got = echo(name)(values)[0]
    assert (got.dtype, got.tolist()) == (values.dtype, values.tolist())


def test_bf16_travels_as_float16_bits_and_other_floats_are_rounded(echo):
    compiled = echo("bf16")
    got = compiled(np.float32([1, 1 + 2**-8, 1 + 3 * 2**-8, -np.inf]))[0]
    assert got.view(np.uint16).tolist() == [0x3F80, 0x3F80, 0x3F82, 0xFF80]
    assert compiled(got)[0].tobytes() == got.tobytes()


AWKWARD = {
    "float64": np.arange(6.0),
    "integers": np.arange(6),
    "strided": np.repeat(np.arange(6, dtype=np.float32), 2)[::2],
    "reversed": np.arange(5, -1, -1, dtype=np.float32)[::-1],
    "big-endian": np.arange(6, dtype=">f4"),
    "unaligned": np.frombuffer(b"\0" + np.arange(6, dtype=np.float32).tobytes(), np.float32, offset=1),
    "read-only": np.frombuffer(np.arange(6, dtype=np.float32).tobytes(), np.float32),
    "list": [0, 1, 2, 3, 4, 5],
    "list of NumPy scalars": list(np.arange(6)),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_other_arrays_are_converted(echo, kind):
    assert echo("f32")(AWKWARD[kind])[0].tolist() == [0, 1, 2, 3, 4, 5]


def test_scalars_and_empty_arrays(echo):
    assert echo("f32", "")(2)[0].shape == ()
    assert echo("i64", "1")(2)[0].tolist() == [2]
    assert echo("f32", "?,2")(np.zeros((0, 2)))[0].shape == (0, 2)
    assert echo("f32", "...")(np.zeros((1, 2, 3)))[0].shape == (1, 2, 3)


def test_numpy_allocates_nothing_for_a_shared_input_or_an_output(echo):
    request, x = echo("f32").create_infer_request(), np.ones(1 << 20, np.float32)

    def allocated(*arguments):
        tracemalloc.start()
        request.infer(*arguments)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return round(peak / x.nbytes)

    assert [allocated(x), allocated(x, True), allocated(x, False), allocated(x[::-1], True)] == [1, 0, 1, 1]
    assert np.shares_memory(request.results[0], request.get_output_tensor().data)


def test_only_a_shared_array_is_written_through_the_request(echo):
    request = echo("f32").create_infer_request()
    for share, after in [(None, 1), (False, 1), (True, 5)]:
        x = np.ones(2, np.float32)
        request.infer(x, share_inputs=share)
        request.get_input_tensor().data[:] = 5
        assert (x[0], request.infer()[0][0]) == (after, 5)


def test_an_input_that_is_left_out_keeps_the_values_that_it_was_given(inference, layer):
    x = layer.x.copy()
    for give in (inference.infer, inference.explain, lambda both: inference.set_input_tensors(dict(enumerate(both)))):
        x[:] = layer.x
        give([x, layer.bias])
        x[:] = 100
        assert inference.infer({"bias": layer.bias})[0] == layer.right()


def test_a_request_keeps_its_input_alive_until_it_is_replaced(echo):
    request, x = echo("f32").create_infer_request(), np.ones(4, np.float32)
    request.set_input_tensor(ov.Tensor(x, shared_memory=True))
    watched = weakref.ref(x)
    del x
    assert (request.infer()[0].tolist(), watched() is None) == ([1] * 4, False)
    request.infer([2])
    assert watched() is None


def test_a_result_outlives_later_inferences_and_its_model(echo):
    compiled = echo("f32")
    first = compiled([1, 2], share_outputs=True)[0]
    compiled([3, 4])
    gc.disable()
    watched = weakref.ref(compiled._request)
    del compiled
    gc.enable()
    assert (first.tolist(), watched()) == ([1, 2], None)


def test_a_requests_own_tensors_can_be_resized_and_kept(inference, layer):
    x, y = inference.get_tensor("x"), inference.get_tensor("sum")
    inference.get_input_tensor(1).data[:] = layer.bias
    for rows in (3, 1):
        x.shape = [rows, 8]
        x.data[:] = layer.x[:rows]
        inference.infer()
        assert y.data == layer.right(layer.x[:rows])


def test_outputs_reach_memory_that_the_caller_holds(echo):
    compiled, own = echo("f32", "2"), np.zeros(2, np.float32)
    first, second = compiled.create_infer_request(), compiled.create_infer_request()
    first.set_output_tensor(ov.Tensor(own, shared_memory=True))
    early = second.get_output_tensor().data
    first.infer([1, 2])
    second.infer([3, 4])
    assert (own.tolist(), early.tolist()) == ([1, 2], [3, 4])
    with pytest.raises(ov.InputError, match="cannot be written"):
        first.set_output_tensor(ov.Tensor(ov.Type.f32, [3]))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"z": 1}, "no input 'z': the model has 'x', 'bias'"),
        ([np.ones((1, 8)), np.ones(4), np.ones(4)], "no input 2"),
        (np.ones((1, 8)), "2 inputs, so one must be named"),
        ({"x": np.ones((1, 8)), "bias": np.ones(5)}, "input 'bias': its shape"),
        ({"x": ov.Tensor(np.ones((1, 8)))}, "its type is f64"),
        ({"x": "text"}, "input 'x': .* not real numbers"),
        ({"x": None}, "input 'x': .* not real numbers"),
        ({"x": [[1], [1, 2]]}, "input 'x'"),
    ],
)
def test_bad_input_is_an_ordinary_exception_and_changes_nothing(inference, layer, inputs, message):
    inference.infer(layer.inputs)
    with pytest.raises(ValueError, match=message) as raised:
        inference.infer(inputs)
    assert isinstance(raised.value, ov.InputError)
    assert isinstance(raised.value, RuntimeError)
    assert inference.infer()[0] == layer.right()


def test_a_missing_input_and_a_missing_result_are_named(inference, layer):
    with pytest.raises(ov.InputError, match="'bias' was not given"):
        inference.infer({"x": layer.x})
    with pytest.raises(ov.Error, match="no outputs until"):
        _ = inference.results


def test_steps_can_be_explained_and_timed(core, layer, opencl):
    request = core.compile_model(layer.path, opencl, {"PERF_COUNT": True}).create_infer_request()
    planned = request.explain(layer.inputs)
    request.infer()
    assert [(info.node_name, info.exec_type) for info in request.profiling_info] == [
        (step.nodes[0], step.kernel) for step in planned
    ]
    assert (planned[0].nodes[0], planned[0].device, planned[0].used.acc) == ("fc", opencl, ov.Precision.f32)
    assert 0 < sum(info.step.milliseconds for info in request.profiling_info) < request.latency
    assert "kernel" in request.get_source("fc")


def test_a_model_without_variables_has_no_state(inference, layer):
    inference.reset_state()
    assert (inference.query_state(), inference.infer(layer.inputs)[0]) == ([], layer.right())


def test_an_input_tensor_that_was_handed_out_stays_the_requests(echo):
    request = echo("f32", "2").create_infer_request()
    kept = request.get_input_tensor(0)
    request.infer(np.float32([1, 2]))
    assert kept.data.tolist() == [1, 2]
    kept.data[:] = 7
    assert request.infer()[0].tolist() == [7, 7]


def test_a_shared_output_is_still_filled_after_a_smaller_result(echo):
    request, memory = echo("f32").create_infer_request(), np.zeros(4, np.float32)
    request.set_output_tensor(0, ov.Tensor(memory, shared_memory=True))
    for values in ([1, 2], [3, 4, 5, 6]):
        request.infer(np.float32(values))
    assert memory.tolist() == [3, 4, 5, 6]
    with pytest.raises(ov.InputError, match=r"output '.*': shape \[5\] does not fit the 4 elements"):
        request.infer(np.zeros(5, np.float32))


def test_a_tensor_of_a_port_shares_the_array_that_it_is_given(echo):
    port, array = echo("f32", "2,2").input(), np.float32([1, 2, 3, 4])
    tensor = ov.Tensor(port, array)
    array[3] = 9
    assert tensor.data.tolist() == [[1, 2], [3, 9]]
    for other in (array[:3], np.float32([1] * 5), np.int32([1] * 4)):
        with pytest.raises(ov.InputError, match="cannot share"):
            ov.Tensor(port, other)


def test_a_decoder_takes_a_new_length_after_several_steps_of_one_length(core, tmp_path):
    compiled = core.compile_model(small_models.decoder(tmp_path), "cpu")
    steps = [small_models.tokens(count, seed) for seed, count in enumerate([1, 1, 1, 1, 3])]
    for step in steps:
        compiled(step)
    states = {state.name: state.state.data for state in compiled.query_state()}
    assert np.array_equal(states["values"], -np.concatenate([step["x"] for step in steps], axis=2))
