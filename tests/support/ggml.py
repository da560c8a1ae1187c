"""ggml's own API through ctypes, on any of its backends."""

import ctypes
import functools
import os
from ctypes import c_bool, c_float, c_int, c_int64, c_size_t, c_void_p

import gguf
import numpy as np

from tools import llama

F32, BF16, F16, Q8, Q4 = 10, 15, 20, 30, 40
SUCCESS, FAILED, ALLOC_FAILED = 0, -1, -2
TYPES = gguf.GGMLQuantizationType
# A type takes seconds to compile, and ggml as long to prepare some quantisers. Tests that do both take this sample.
USUAL_TYPES = ["F32", "F16", "BF16", "F8_E4M3", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "MXFP4", "TQ1_0", "IQ3_XXS"]
USUAL_TYPES += ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"]
WEIGHT_TYPES = [*USUAL_TYPES, "Q1_0", "Q2_0", "TQ2_0", "NVFP4", "IQ4_NL", "IQ4_XS"]
WEIGHT_TYPES += ["IQ3_S", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_M", "IQ1_S"]
EVERY_CASE = bool(os.environ.get("KEEL_EVERY_CASE"))
DTYPES = {TYPES.F32: np.float32, TYPES.F16: np.float16, TYPES.I32: np.int32, TYPES.I64: np.int64}


class Start(ctypes.Structure):
    _fields_ = [("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool)]


class Fields(ctypes.Structure):
    """The first of a tensor's."""

    _fields_ = [
        ("type", c_int),
        ("buffer", c_void_p),
        ("ne", c_int64 * 4),
        ("nb", c_size_t * 4),
        ("op", c_int),
        ("op_params", c_int * 16),
        ("flags", c_int),
        ("src", c_void_p * 10),
    ]


def fields(tensor):
    return Fields.from_address(tensor.value)


@functools.cache
def library():
    loaded = ctypes.CDLL(llama.program("libggml.so"))
    loaded.ggml_backend_reg_by_name.restype = c_void_p
    if not loaded.ggml_backend_reg_by_name(b"KEEL"):
        loaded.ggml_backend_load(os.fsencode(llama.BACKEND))
    return loaded


def argument(value):
    if isinstance(value, np.ndarray):
        return c_void_p(value.ctypes.data)
    if isinstance(value, int):
        return c_int64(value)
    return c_float(value) if isinstance(value, float) else value


def call(name, *arguments, gives=c_void_p):
    function = library()[f"ggml_{name}"]
    function.restype = gives
    result = function(*map(argument, arguments))
    return c_void_p(result) if gives is c_void_p else result


def stored(values, kind):
    """The bytes of each row, from ggml's own quantiser."""
    values = np.ascontiguousarray(values, DTYPES[TYPES[kind]] if kind in ("I32", "I64") else np.float32)
    if kind in ("I32", "I64"):
        return values.view(np.uint8)
    length = values.shape[-1]
    rows = np.empty((*values.shape[:-1], call("row_size", TYPES[kind], length, gives=c_size_t)), np.uint8)
    importance = np.ones(length, np.float32) if call("quantize_requires_imatrix", TYPES[kind], gives=c_bool) else None
    call("quantize_chunk", TYPES[kind], values, rows, 0, values.size // length, length, importance)
    return rows


def meant(rows, kind):
    """What those bytes stand for, by the gguf package's decoders."""
    return gguf.dequantize(rows, TYPES[kind]).astype(np.float64)


def write(tensor, data, offset=0):
    call("backend_tensor_set", tensor, np.ascontiguousarray(data), offset, data.nbytes)


def read_bytes(tensor, offset=0, size=None):
    data = np.empty(call("nbytes", tensor, gives=c_size_t) - offset if size is None else size, np.uint8)
    call("backend_tensor_get", tensor, data, offset, data.size)
    return data


def read(tensor):
    """With its axes of size 1 left out, but for the last."""
    *outer, last = reversed(fields(tensor).ne)
    return read_bytes(tensor).view(DTYPES[fields(tensor).type]).reshape(*(size for size in outer if size != 1), last)


class Graph:
    """`graph.mul_mat(a, b)` is ggml_mul_mat. Results get their memory from ggml's allocator, as in llama.cpp."""

    def __init__(self, device="KEEL0"):
        self.backend = call("backend_init_by_name", device.encode(), None)
        assert self.backend, f"there is no {device}"
        self.context = call("init", Start(1 << 22, None, True))
        self.buffers = []
        self.allocator = call("gallocr_new", call("backend_get_default_buffer_type", self.backend))

    def __getattr__(self, op):
        return functools.partial(call, op, self.context)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        call("gallocr_free", self.allocator)
        for buffer in self.buffers:
            call("backend_buffer_free", buffer)
        call("free", self.context)
        call("backend_free", self.backend)

    def tensors(self, *pairs):
        """Each is values and a type, and all are in one buffer."""
        context = call("init", Start(call("tensor_overhead", gives=c_size_t) * len(pairs), self.new_buffer(4096), True))
        made = [
            call("new_tensor", context, TYPES[kind], np.ndim(values), np.array(np.shape(values)[::-1]))
            for values, kind in pairs
        ]
        self.buffers.append(call("backend_alloc_ctx_tensors", context, self.backend))
        call("free", context)
        for tensor, (values, kind) in zip(made, pairs, strict=True):
            write(tensor, stored(values, kind))
        return made

    def tensor(self, values, kind="F32"):
        return self.tensors((values, kind))[0]

    def supports(self, node):
        return call("backend_supports_op", self.backend, node, gives=c_bool)

    def plan(self, *nodes):
        graph = self.new_graph()
        for node in nodes:
            call("set_output", node)
            call("build_forward_expand", graph, node)
        assert call("gallocr_alloc_graph", self.allocator, graph, gives=c_bool)
        return graph

    def compute(self, graph):
        return call("backend_graph_compute", self.backend, graph, gives=c_int)

    def run(self, *nodes):
        """Gives the last node's values."""
        assert self.compute(self.plan(*nodes)) == SUCCESS
        return read(nodes[-1])
