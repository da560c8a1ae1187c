"""Tensors that stay on the device, an application's own OpenCL objects, and cancelling."""

import ctypes
import os
import time
from concurrent.futures import ThreadPoolExecutor

import keel as ov
import numpy as np
import pytest
import small_models
from apart import apart
from faults import sweep
from ir import random
from random_graph import RandomGraph
from small_models import new_ir
from spied import AS_GPU, LIBRARY, current_spy

SPIED = {"LD_PRELOAD": str(LIBRARY)}
TABLE = np.arange(12, dtype=np.float32).reshape(3, 4)


def lookup(folder):
    """Two rows of TABLE. It fails on the device for an index of 3."""
    ir = new_ir(folder, "lookup")
    return ir.save(ir.op("Gather", TABLE, ir.parameter("i", "2", "i64"), 0))


def summing(folder):
    """The sum of all its inputs so far."""
    ir = new_ir(folder, "summing")
    past = ir.op("ReadValue", variable_id="total", variable_type="f32", variable_shape="2,4")
    total = ir.op("Add", past, ir.parameter("x", "2,4"))
    ir.op("Assign", total, variable_id="total")
    return ir.save(total)


def host(tensor):
    copy = ov.Tensor(tensor.element_type, [0])
    tensor.copy_to(copy)
    return copy.data.tolist()


class Pipeline:
    """lookup -> middle -> summing -> end"""

    def __init__(self, core, folder, context):
        self.first, self.second = (
            core.compile_model(model(folder), context).create_infer_request() for model in (lookup, summing)
        )
        self.middle, self.end = (context.create_tensor(ov.Type.f32, [2, 4]) for _ in range(2))
        self.first.set_output_tensor(self.middle)
        self.second.set_tensor("x", self.middle)
        self.second.set_output_tensor(self.end)

    def start(self, rows):
        self.first.start_async([np.int64(rows)])
        self.second.start_async()

    def run(self, rows):
        self.start(rows)
        try:
            self.second.wait()
        finally:
            self.first.wait()

    def total(self):
        return self.second.query_state()[0].state.data.tolist()


@pytest.fixture
def pipeline(core, tmp_path, device):
    return Pipeline(core, tmp_path, core.get_default_context(device))


def test_a_remote_tensor_starts_as_zeros_and_is_reached_only_by_copies(core, device):
    context = core.get_default_context(device)
    one, other = (context.create_tensor(ov.Type.f32, [3, 4], {}) for _ in range(2))
    assert (one.get_device_name(), one.shape, one.byte_size, host(one)) == (device, [3, 4], 48, [[0] * 4] * 3)
    one.copy_from(TABLE)
    one.copy_to(other)
    assert host(other) == TABLE.tolist()
    assert host(context.create_tensor(ov.Type.i64, [0])) == []
    for misuse, message in [
        (lambda: one.data, "no host memory"),
        (lambda: np.asarray(one), "no host memory"),
        (lambda: one.copy_from(TABLE.T), r"\[4,3\] cannot be copied"),
        (lambda: one.copy_to(ov.Tensor(ov.Type.i32, [3, 4])), "f32 cannot be copied to one of i32"),
        (lambda: context.create_tensor(ov.Type.f32, [1], {"VA_PLANE": 1}), "VA_PLANE"),
    ]:
        with pytest.raises(ov.InputError, match=message):
            misuse()


def test_requests_use_a_tensor_in_the_order_of_their_calls(pipeline):
    for rows in [2, 0], [1, 1]:
        pipeline.start(rows)
        # This write must wait for the second request's read.
        pipeline.middle.copy_from(np.full((2, 4), -99))
        pipeline.first.wait()
        assert pipeline.second.wait_for(60_000)
    assert host(pipeline.second.results[0]) == pipeline.total() == (TABLE[[2, 0]] + TABLE[1]).tolist()


def test_a_tensor_may_be_both_input_and_output_and_an_output_may_return_to_the_host(pipeline):
    pipeline.run([0, 1])
    pipeline.second.infer(pipeline.end)
    assert host(pipeline.end) == (2 * TABLE[:2]).tolist()
    pipeline.second.set_output_tensor(ov.Tensor(ov.Type.f32, [2, 4]))
    assert pipeline.second.infer()[0].tolist() == (4 * TABLE[:2]).tolist()


def test_a_shape_may_come_from_a_remote_tensor(core, tmp_path, device):
    ir = new_ir(tmp_path, "reshape")
    y = ir.op("Reshape", ir.op("Negative", ir.parameter("x", "3,4")), ir.parameter("shape", "2", "i64"), special_zero=0)
    compiled = core.compile_model(ir.save(y), device)
    shape = compiled.get_context().create_tensor(ov.Type.i64, [2])
    for sizes in [2, 6], [12, 1]:
        shape.copy_from(np.int64(sizes))
        assert compiled([TABLE, shape])[0].tolist() == (-TABLE).reshape(sizes).tolist()


def test_an_output_over_an_input_spoils_no_other_output(core, tmp_path, device):
    ir = new_ir(tmp_path, "both")
    x = ir.parameter("x", "3,4")
    request = core.compile_model(ir.save(ir.op("Negative", x), x), device).create_infer_request()
    tensor = core.get_default_context(device).create_tensor(ov.Type.f32, [3, 4])
    tensor.copy_from(TABLE)
    request.set_output_tensor(0, tensor)
    assert request.infer(tensor)[1].tolist() == TABLE.tolist()
    assert host(tensor) == (-TABLE).tolist()


@pytest.mark.parametrize("seed", range(30))
def test_remote_inputs_and_outputs_give_the_bits_of_host_ones(core, tmp_path, seed):
    graph = RandomGraph(tmp_path, seed)
    compiled = core.compile_model(graph.path, "cpu", graph.properties)
    request, context = compiled.create_infer_request(), compiled.get_context()
    right = request.infer(graph.inputs).to_tuple()
    for port, tensor in zip(compiled.inputs, request.input_tensors, strict=True):
        request.set_tensor(port, remote := context.create_tensor(tensor.element_type, tensor.shape))
        remote.copy_from(tensor)
    for index, array in enumerate(right):
        request.set_output_tensor(index, context.create_tensor(array.dtype, array.shape))
    assert [host(tensor) for tensor in request.infer().values()] == [array.tolist() for array in right]


def test_a_reader_fails_with_its_writer_and_keeps_its_state(pipeline):
    pipeline.run([0, 1])
    pipeline.start([0, 3])
    with pytest.raises(ov.Error, match=r"input 'x' holds no result.*Gather"):
        pipeline.second.wait()
    with pytest.raises(ov.InputError, match="outside"):
        pipeline.first.wait()
    with pytest.raises(ov.Error, match="holds no result"):
        host(pipeline.end)
    assert pipeline.total() == TABLE[:2].tolist()
    pipeline.run([0, 1])
    assert host(pipeline.end) == (2 * TABLE[:2]).tolist()


def test_a_request_that_is_dropped_still_writes_its_tensor(pipeline):
    pipeline.start([2, 1])
    del pipeline.first, pipeline.second
    assert host(pipeline.end) == TABLE[[2, 1]].tolist()


@pytest.mark.parametrize(("kind", "shape", "message"), [("i32", [2, 4], "i32"), ("f32", [4, 2], r"\[4,2\]")])
def test_a_tensor_of_another_type_or_shape_is_refused(pipeline, kind, shape, message):
    wrong = pipeline.first.get_compiled_model().get_context().create_tensor(kind, shape)
    with pytest.raises(ov.InputError, match=f"input 'x'.*{message}"):
        pipeline.second.infer(wrong)
    pipeline.first.set_output_tensor(wrong)
    with pytest.raises(ov.InputError, match=f"output.*{message}"):
        pipeline.first.infer([0, 1])


def test_a_cancelled_request_keeps_its_state_and_runs_again(pipeline):
    pipeline.run([0, 1])
    pipeline.second.start_async()
    with pytest.raises(ov.Error, match="busy"):
        pipeline.second.infer()
    with ThreadPoolExecutor() as pool:
        pool.submit(pipeline.second.cancel)
    with pytest.raises(ov.Cancelled):
        pipeline.second.wait()
    assert pipeline.total() == TABLE[:2].tolist()
    with pytest.raises(ov.Error, match=r"holds no result.*cancelled"):
        host(pipeline.end)
    # With nothing to stop, it has no effect.
    pipeline.second.cancel()
    pipeline.run([0, 1])
    assert host(pipeline.end) == (2 * TABLE[:2]).tolist()


def test_a_forked_process_never_waits_for_a_request_of_its_parent(tmp_path):
    assert apart(forking, tmp_path)[0] == 0


def forking(folder):
    core = ov.Core()
    pipeline = Pipeline(core, folder, core.get_default_context("cpu"))
    pipeline.start([0, 1])
    if os.fork() == 0:
        for call in pipeline.second.wait, lambda: host(pipeline.end):
            try:
                call()
                os._exit(1)
            except ov.Error as error:
                if "forked" not in str(error):
                    os._exit(2)
        del pipeline
        os._exit(0)
    return os.wait()[1]


def calls_of_a_pipeline(folder, cache):
    core, spy = ov.Core(), current_spy()
    core.set_property({"CACHE_DIR": cache})
    compiled = core.compile_model(small_models.softmax(folder), "cl:0")
    first, second = compiled.create_infer_request(), compiled.create_infer_request()
    middle, end = (compiled.get_context().create_tensor(ov.Type.f32, [1024, 1024]) for _ in range(2))
    first.set_output_tensor(middle)
    second.set_output_tensor(end)
    calls = []
    for _ in range(5):
        spy.waits = spy.read_bytes = spy.mapped_bytes = 0
        first.start_async(np.ones((1024, 1024), np.float32))
        second.start_async(middle)
        second.wait()
        first.wait()
        calls.append((spy.waits, spy.read_bytes + spy.mapped_bytes))
    return calls, np.unique(host(end)).tolist()


@pytest.mark.usefixtures("opencl")
@pytest.mark.parametrize("kind", [{}, AS_GPU], ids=["cpu", "gpu"])
def test_two_joined_requests_make_no_copy_to_the_host_and_one_wait(tmp_path, cache, kind):
    (calls, result), _ = apart(calls_of_a_pipeline, tmp_path, cache, **SPIED, **kind)
    # There is no wait at all where the device was quicker than the host.
    assert set(calls) <= {(1, 0), (0, 0)}
    assert result == pytest.approx([1 / 1024])


def failing_each_call(folder, cache):
    core = ov.Core()
    core.set_property({"CACHE_DIR": cache})
    first, second = (core.compile_model(model(folder), "cl:0") for model in (lookup, small_models.softmax))

    def joined():
        middle = first.get_context().create_tensor(ov.Type.f32, [2, 4])
        writer, reader = first.create_infer_request(), second.create_infer_request()
        writer.set_output_tensor(middle)
        writer.start_async([2, 0])
        return reader.infer(middle)[0]

    return sweep(lambda trial: trial.results.append(trial.attempt(joined)))


@pytest.mark.usefixtures("opencl")
def test_any_call_between_joined_requests_may_fail(tmp_path, cache):
    (failed, errors), _ = apart(failing_each_call, tmp_path, cache, **SPIED)
    assert failed["clEnqueueMarkerWithWaitList"] > 0
    assert [error for error in errors if not error.endswith("(OpenCL status -5)")] == []


LAYERS = 400


def launches_until_cancelled(folder, cache):
    ir = new_ir(folder, "long")
    x, w = ir.parameter("x", "?,1024"), ir.parameter("w", "1024,1024")
    for _ in range(LAYERS):
        x = ir.op("MatMul", x, w)
    compiled = ov.compile_model(ir.save(x), "cl:0", {"CACHE_DIR": cache, "KEEL_CHAIN": False})
    request, spy = compiled.create_infer_request(), current_spy()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(request.infer, [random(256 * os.cpu_count(), 1024), np.eye(1024)])
        while spy.launches == 0 and not running.done():
            time.sleep(0.01)
        # Time enough to enqueue it all, if nothing held the host back.
        time.sleep(0.2)
        request.cancel()
    return spy.launches, type(running.exception())


@pytest.mark.usefixtures("opencl")
def test_a_cancel_cuts_a_long_inference_short(tmp_path, cache, figures):
    (launches, error), _ = apart(launches_until_cancelled, tmp_path, cache, **SPIED)
    assert error is ov.Cancelled
    assert launches < LAYERS / 2
    figures(f"{launches} launches for {LAYERS} layers")


class Application:
    """Makes OpenCL objects of its own on the device of cl:0. The values of the flags are from cl.h."""

    READ_WRITE, WRITE_ONLY, READ_ONLY, USE_HOST_PTR, COPY_HOST_PTR, HOST_NO_ACCESS = 1, 2, 4, 8, 32, 512

    def __init__(self, core):
        self.cl, self.device = ctypes.CDLL("libOpenCL.so.1"), ctypes.c_void_p()
        self.keels = core.get_default_context("cl:0")
        devices = 0x1081
        self.call("clGetContextInfo", self.keels.get_params()["OCL_CONTEXT"], devices, 8, ctypes.byref(self.device), 0)
        self.context = self.call("clCreateContext", 0, 1, ctypes.byref(self.device), 0, 0, 0)

    def call(self, name, *arguments):
        function = getattr(self.cl, name)
        function.restype = ctypes.c_void_p if "Create" in name else ctypes.c_int
        result = function(*(ctypes.c_size_t(each) if isinstance(each, int) else each for each in arguments))
        assert result if "Create" in name else result == 0, name
        return result

    def buffer(self, values, flags):
        flags |= 0 if flags & self.USE_HOST_PTR else self.COPY_HOST_PTR
        return {"MEM_HANDLE": self.call("clCreateBuffer", self.context, flags, values.nbytes, values.ctypes.data, 0)}

    def read(self, buffer, values):
        queue = self.call("clCreateCommandQueue", self.context, self.device, 0, 0)
        self.call("clEnqueueReadBuffer", queue, buffer["MEM_HANDLE"], 1, 0, values.nbytes, values.ctypes.data, 0, 0, 0)
        self.call("clReleaseCommandQueue", queue)
        return values


@pytest.fixture
def application(core, opencl):
    made = Application(core)
    yield made
    made.call("clReleaseContext", made.context)


def test_a_model_runs_in_an_applications_context_on_its_buffers(core, application, tmp_path):
    context = core.create_context("auto", {"CONTEXT_TYPE": "OCL", "OCL_CONTEXT": application.context})
    pipeline = Pipeline(core, tmp_path, context)
    assert pipeline.first.get_compiled_model().get_context().get_params()["OCL_CONTEXT"] == application.context
    rows = application.buffer(np.int64([2, 1]), application.READ_ONLY)
    result = application.buffer(np.full(9, -1, np.float32), application.READ_WRITE)
    indices = context.create_tensor(ov.Type.i64, [2], rows)
    application.call("clReleaseMemObject", rows["MEM_HANDLE"])
    pipeline.second.set_output_tensor(context.create_tensor(ov.Type.f32, [2, 4], result))
    pipeline.first.start_async(indices)
    pipeline.second.start_async()
    # Another tensor over the same cl_mem takes its turn too.
    assert host(context.create_tensor(ov.Type.f32, [8], result)) == TABLE[[2, 1]].ravel().tolist()
    assert application.read(result, np.empty(9, np.float32)).tolist() == [*TABLE[[2, 1]].flat, -1]
    application.call("clReleaseMemObject", result["MEM_HANDLE"])


def test_a_buffer_that_keel_cannot_use_is_refused(core, application, tmp_path):
    context = core.create_context("cl:0", {"OCL_CONTEXT": application.context})
    request = core.compile_model(summing(tmp_path), context).create_infer_request()

    def wrap(flags=application.READ_WRITE, values=TABLE, within=context):
        buffer = application.buffer(values, flags)
        try:
            return within.create_tensor(ov.Type.f32, [2, 4], buffer)
        finally:
            application.call("clReleaseMemObject", buffer["MEM_HANDLE"])

    foreign = application.keels.create_tensor(ov.Type.f32, [2, 4])
    for misuse, message in [
        (lambda: wrap(within=application.keels), "another cl_context"),
        (lambda: wrap(within=core.get_default_context("cpu")), "not an OpenCL device"),
        (lambda: wrap(values=TABLE[0]), "has 16 bytes, and the tensor needs 32"),
        (lambda: wrap(application.WRITE_ONLY), "CL_MEM_WRITE_ONLY"),
        (lambda: wrap(application.HOST_NO_ACCESS), "CL_MEM_HOST_"),
        (lambda: request.set_output_tensor(wrap(application.READ_ONLY)), r"output .*CL_MEM_READ_ONLY"),
        (lambda: wrap(application.READ_ONLY).copy_from(TABLE[:2]), "CL_MEM_READ_ONLY"),
        (lambda: request.infer(foreign), r"input 'x'.*context"),
        (lambda: foreign.copy_to(wrap()), "context"),
        (lambda: core.create_context("cpu", {"OCL_CONTEXT": application.context}), "does not hold device 'cpu'"),
        (lambda: core.create_context("cl:0", {"OCL_CONTEXT": 0}), "OCL_CONTEXT is the address"),
        (lambda: core.create_context("cl:0", {"OCL_QUEUE": 1}), "OCL_QUEUE"),
    ]:
        with pytest.raises(ov.InputError, match=message):
            misuse()
