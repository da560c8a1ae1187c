"""Random sequences of calls on models, requests, state and queues mean the same in `keel` as in `openvino`.

All values are small whole numbers, so results are equal and not only close.
test_python_differences.py has the calls that differ on purpose, which are not made here.
"""

from functools import cache

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
from openvino.op.util import Variable, VariableInfo
from oracle import IN_F32
from twins import Twins

WIDTH = 3
# The rows of x, its type, and whether the model keeps a running sum.
FORMS = [(rows, dtype, False) for rows in (2, -1) for dtype in (np.float32, np.int32)] + [(-1, np.float32, True)]
INPUTS, OUTPUTS = ["x", "bias"], ["y", "negated"]


def write_model(path, rows, dtype, has_state):
    x, bias = ops.parameter([rows, WIDTH], dtype, name="x"), ops.parameter([WIDTH], dtype, name="bias")
    y, sinks = ops.add(ops.multiply(x, x, name="square"), bias, name="sum"), []
    if has_state:
        info = VariableInfo()
        info.variable_id, info.data_type, info.data_shape = "total", ov.Type.f32, ov.PartialShape([WIDTH])
        total = ops.add(ops.read_value(np.ones(WIDTH, np.float32), variable := Variable(info)), bias)
        y, sinks = ops.add(y, total), [ops.assign(total, variable)]
    negated = ops.negative(x, name="negation")
    y.output(0).set_names({"y", "y_too"})
    negated.output(0).set_names({"negated"})
    ov.save_model(ov.Model([ops.result(y), ops.result(negated)], sinks, [x, bias]), path, compress_to_fp16=False)
    return path


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    return {form: write_model(folder / f"{index}.xml", *form) for index, form in enumerate(FORMS)}


@pytest.fixture(scope="module")
def twins(core):
    stock = ov.Core()
    stock.set_property("CPU", IN_F32)
    return lambda seed, device: Twins(seed, {"core": core, "device": device}, {"core": stock, "device": "CPU"})


@cache
def compiled_once(core, path, device, own_x):
    """OpenVINO 2026.4.1 corrupts its heap where an input of open shape is now its own tensor, and now a caller's."""
    return core.compile_model(path, device)


def values(t, dtype, *shape):
    return t.random.integers(-9, 10, shape).astype(dtype)


def key_of(t, side_ports, names, position):
    """A function of a side that finds the port by position, by name or by itself."""
    how = t.pick("position", "name", "port")
    return lambda s: {"position": position, "name": names[position], "port": side_ports(s)[position]}[how]


def edit_model(t, dtype):
    rows = t.pick(t.number(1, 4), -1, (1, 4), (2, -1), "?", "1..4")
    width, text = t.pick(WIDTH, WIDTH, WIDTH, 1, -1, 2), t.pick("?,3", "[2,3]", "1..4,3")
    key, node = key_of(t, lambda s: s.model.inputs, INPUTS, 0), t.pick("square", "sum", "negation", "absent")
    name = t.pick(*OUTPUTS, "y_too", "absent")
    t.same(
        t.pick(
            lambda s: s.model.reshape({key(s): [rows, width]}),
            lambda s: s.model.reshape({key(s): s.ov.PartialShape([rows, width]), "bias": [WIDTH]}),
            lambda s: s.model.reshape({key(s): text}),
            lambda s: s.model.reshape({"absent": [1]}),
            lambda s: [port.element_type for port in s.model.add_outputs([(node, 0)])],
            lambda s: [port.element_type for port in s.model.add_outputs((node, 1))],
            lambda s: [port.element_type for port in s.model.add_outputs(name)],
        )
    )


def models(t, paths):
    form = t.pick(*FORMS[:-1])
    path = t.pick(str, lambda same: same)(paths[form])
    t.make("model", lambda s: s.core.read_model(path))
    t.make("early", lambda s: s.model.input("x"))
    for _ in range(3):
        edit_model(t, form[1])
        key = t.pick(0, 1, 5, *INPUTS, *OUTPUTS)
        t.same(lambda s: (s.model.inputs, s.early, s.model.is_dynamic(), s.early == s.model.input(0)))
        t.same(lambda s: [(port.element_type, port.partial_shape.rank) for port in s.model.outputs])
        t.same(lambda s, key=key: s.model.input(key))
        t.same(lambda s, key=key: s.model.output(key).element_type)
        t.same(lambda s: s.model.output(0).shape)
    t.make("compiled", lambda s: s.core.compile_model(s.model, s.device))
    x, bias = values(t, form[1], t.number(1, 5), t.pick(WIDTH, WIDTH, WIDTH, 1, 2)), values(t, form[1], WIDTH)
    t.same(lambda s: s.compiled.inputs)
    # Copied, for the reason that compiled_once gives.
    t.same(lambda s: s.compiled([x, bias], share_inputs=False).to_tuple())
    t.same(lambda s: s.compiled.infer_new_request({"bias": bias, 0: x}).to_tuple())


class Calls:
    """Calls on one request. Each side has its own copy of every array, which later calls overwrite."""

    def __init__(self, t, form, own_x):
        self.t, (self.rows, self.dtype, self.has_state) = t, form
        t.make("arrays", lambda s: [])
        t.make("results", lambda s: [])
        t.make("held", lambda s: {})
        t.make("callbacks", lambda s: [])
        t.make("request", lambda s: s.compiled.create_infer_request())
        t.make("_", lambda s: s.request.set_callback(s.callbacks.append, "first"))
        self.is_callers = [self.rows < 0 and not own_x, False]
        self.keeps_own_x = self.rows < 0 and own_x
        self.infer([0, 1])

    def array(self, position, dtype=None):
        rows = self.t.number(1, 4) if self.rows < 0 else self.rows
        return values(self.t, dtype or self.dtype, *([rows, WIDTH] if position == 0 else [WIDTH]))

    def inputs(self, positions):
        """A function of a side, and `share_inputs`."""
        t = self.t
        # OpenVINO would copy an array over the caller's earlier one.
        share = t.pick(False, True) or any(self.is_callers[position] for position in positions)
        kinds = [t.pick("array", "array", "other type", "tensor", "shared tensor") for _ in positions]
        if self.keeps_own_x and 0 in positions:
            share, kinds[0] = False, t.pick("array", "other type")
            kinds[1:] = ["tensor" if self.is_callers[1] else kind for kind in kinds[1:]]
        arrays = [
            self.array(position, t.pick(np.float64, np.int64, np.int8) if kind == "other type" else None)
            for position, kind in zip(positions, kinds, strict=True)
        ]
        keys = [key_of(t, lambda s: s.compiled.inputs, INPUTS, position) for position in positions]
        container = t.pick(dict, list, tuple) if positions == [0, 1] else dict
        for position, kind in zip(positions, kinds, strict=True):
            self.is_callers[position] = share or "tensor" in kind
        t.history.append(f"inputs {positions} as {kinds} in a {container}")

        def give(s):
            s.arrays += (own := [array.copy() for array in arrays])
            given = [
                s.ov.Tensor(array, kind == "shared tensor") if "tensor" in kind else array
                for array, kind in zip(own, kinds, strict=True)
            ]
            return (
                {key(s): each for key, each in zip(keys, given, strict=True)} if container is dict else container(given)
            )

        return give, {"share_inputs": True} if share else {}

    def infer(self, positions=None):
        t = self.t
        give, options = self.inputs(positions or t.pick([], [0], [1], [0, 1]))
        userdata = t.pick(None, t.number(0, 9))

        def asynchronously(s):
            s.request.start_async(give(s), userdata, **options)
            s.request.wait()
            return s.request.results, s.request.userdata, s.callbacks

        def synchronously(s):
            s.results.append(s.request.infer(give(s), **options))
            return s.results

        assert t.same(t.pick(synchronously, asynchronously))
        t.same(lambda s: s.held)

    def overwrite_arrays(self):
        value = self.t.number(-9, 9)
        self.t.same(lambda s: [array.fill(value) for array in s.arrays])

    def set_input(self):
        t, position = self.t, self.t.number(int(self.keeps_own_x), 1)
        array, shared, name = self.array(position), t.pick(False, True), INPUTS[position]
        self.is_callers[position] = True

        def tensor(s):
            s.arrays.append(array.copy())
            return s.ov.Tensor(s.arrays[-1], shared)

        t.same(
            t.pick(
                lambda s: s.request.set_input_tensor(position, tensor(s)),
                lambda s: s.request.set_input_tensors({position: tensor(s)}),
                lambda s: s.request.set_tensor(name, tensor(s)),
                lambda s: s.request.set_tensors({s.compiled.input(name): tensor(s)}),
            )
        )
        if t.sides[0].compiled.input(position).partial_shape.is_static:
            t.same(lambda s: s.request.set_tensor(name, s.ov.Tensor(s.compiled.input(name), s.arrays[-1])))

    def write_input(self):
        t, position = self.t, self.t.number(0, 1)
        array = self.array(position)

        def write(s):
            tensor = s.held[f"input {position}"] = s.request.get_input_tensor(position)
            if not self.is_callers[position]:
                tensor.shape = array.shape
            tensor.data[...] = array[:1] if position == 0 else array
            return s.arrays

        t.same(write)

    def hold_output(self):
        position = self.t.number(0, 1)
        self.t.same(lambda s: s.held.__setitem__(f"output {position}", s.request.get_tensor(OUTPUTS[position])))

    def set_output(self):
        t, position = self.t, self.t.number(0, 1)
        shape = [4 if self.rows < 0 else self.rows, WIDTH]
        shared = t.pick(False, True)

        def give(s):
            memory = np.zeros(shape, self.dtype)
            s.held[f"output {position}"] = tensor = s.ov.Tensor(memory, shared)
            s.held[f"memory {position}"] = memory
            s.request.set_output_tensor(position, tensor)

        t.same(give)
        self.infer()

    def read(self):
        t = self.t
        key = t.pick(0, 1, -1, 2, "y", "y_too", "negated", "x")
        t.same(lambda s: s.request.input_tensors)
        t.same(lambda s: (s.request.model_inputs, s.request.model_outputs, s.request.get_compiled_model().inputs))
        t.same(lambda s: s.request.results[key])
        t.same(lambda s: (s.request.results.names(), s.request.results[s.compiled.output(1)], s.request.output_tensors))

    def be_refused(self):
        t = self.t
        wide, doubles = values(t, self.dtype, 2, WIDTH + 1), self.array(0, np.float64)
        call = t.pick(
            lambda s: s.request.set_input_tensor(0, s.ov.Tensor(wide)),
            lambda s: s.request.set_tensor("x", s.ov.Tensor(doubles)),
            lambda s: s.request.set_output_tensor(0, s.ov.Tensor(doubles)),
            lambda s: s.request.set_output_tensor(0, s.ov.Tensor(wide)),
            lambda s: s.request.set_input_tensor(s.ov.Tensor(wide)),
            lambda s: s.request.infer({"x": s.ov.Tensor(wide)}),
            lambda s: s.request.infer({"absent": wide}),
            lambda s: s.request.infer({"x": None}),
            lambda s: s.request.get_input_tensor(2),
            lambda s: s.request.get_output_tensor(),
            lambda s: s.request.get_tensor("absent"),
        )
        assert not t.same(call)

    def use_state(self):
        t, total = self.t, values(self.t, np.float32, WIDTH)

        def assign(s):
            for state in s.request.query_state():
                state.state = s.ov.Tensor(total)

        t.same(
            t.pick(
                assign,
                lambda s: s.request.reset_state(),
                lambda s: [state.reset() for state in s.request.query_state()],
            )
        )
        self.infer()
        t.same(lambda s: [(state.name, state.state) for state in s.request.query_state()])


def requests(t, paths):
    form, own_x = t.pick(*FORMS), t.pick(False, True)
    t.make("compiled", lambda s: compiled_once(s.core, paths[form], s.device, own_x))
    calls = Calls(t, form, own_x)
    for _ in range(8):
        t.pick(
            calls.infer,
            calls.overwrite_arrays,
            calls.set_input,
            calls.write_input,
            calls.hold_output,
            calls.set_output,
            calls.read,
            calls.be_refused,
            calls.use_state,
        )()
    calls.infer()


def queues(t, paths):
    rows, dtype, _ = form = t.pick(*FORMS[:-1])
    count = t.number(1, 3)
    t.make("queue", lambda s: s.ov.AsyncInferQueue(compiled_once(s.core, paths[form], s.device, True), count))
    t.make("seen", lambda s: {})

    def listen(s):
        seen = s.seen
        s.queue.set_callback(lambda request, job: seen.update({job: request.get_output_tensor(0).data.copy()}))

    t.same(listen)
    for job in range(t.number(1, 5)):
        x, bias = values(t, dtype, t.number(1, 4) if rows < 0 else rows, WIDTH), values(t, dtype, WIDTH)
        waits = t.pick(False, True)

        def start(s, job=job, x=x, bias=bias, waits=waits):
            own = x.copy()
            if waits:
                s.queue.wait_all()
            index = s.queue.get_idle_request_id() if waits else None
            s.queue.start_async({"x": own, "bias": bias}, job)
            own.fill(0)
            if waits:
                s.queue[index].wait()
            return waits and (s.queue[index].get_output_tensor(1), s.queue.userdata[index])

        t.same(start)
    t.same(lambda s: (s.queue.wait_all(), sorted(s.seen.items()), s.queue.is_ready(), len(s.queue), len(list(s.queue))))


@pytest.mark.parametrize(("kind", "count"), [(models, 50), (requests, 100), (queues, 20)])
def test_calls(kind, count, twins, paths, opencl, cases, figures):
    seeds = cases(count)
    for seed in seeds:
        # Each new shape of a model costs OpenCL a program.
        kind(twins(seed, opencl if kind is not models and seed % 10 == 0 else "cpu"), paths)
    figures(f"{len(seeds)} cases")
