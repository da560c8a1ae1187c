"""Small models that between them use every way in which Keel talks to a driver."""

import numpy as np
from ir import Ir, random

WIDTH = 32
VOCABULARY = 50


def new_ir(folder, name):
    (folder / name).mkdir(exist_ok=True)
    return Ir(folder / name)


def softmax(folder):
    """One program."""
    ir = new_ir(folder, "softmax")
    return ir.save(ir.op("SoftMax", ir.parameter("x", "?,?"), axis=1))


def encoder(folder):
    """Packed weights, a constant, an index that may be bad, and a node named `relu` to give to the fallback."""
    ir = new_ir(folder, "encoder")
    x = ir.op("Gather", random(VOCABULARY, WIDTH), ir.parameter("ids", "?", "i64"), 0)
    hidden = ir.op("ReLU", ir.int8_matmul(x, 100 * random(WIDTH, WIDTH), 0.01), name="relu")
    return ir.save(ir.op("SoftMax", ir.op("Add", hidden, random(WIDTH)), axis=1))


def decoder(folder):
    """A KV cache, and a plain variable that sums the inputs."""
    ir = new_ir(folder, "decoder")
    x = ir.parameter("x", f"1,2,?,{WIDTH}")

    def update(name, shape, change):
        value = change(ir.op("ReadValue", variable_id=name, variable_type="f32", variable_shape=shape))
        ir.op("Assign", value, variable_id=name)
        return value

    def cached(name, new):
        return update(name, f"1,2,?,{WIDTH}", lambda past: ir.op("Concat", past, new, axis=2))

    keys, values = cached("keys", x), cached("values", ir.op("Negative", x))
    total = update("total", f"1,2,{WIDTH}", lambda past: ir.op("Add", past, ir.op("ReduceSum", x, [2])))
    return ir.save(ir.op("ScaledDotProductAttention", x, keys, values, causal="false"), total)


def deep(folder):
    """Enough small steps for a chain."""
    ir = new_ir(folder, "deep")
    x = ir.parameter("x", f"1,{WIDTH}")
    for layer in range(30):
        x = ir.op("MatMul", x, random(WIDTH, WIDTH, seed=layer) / 3)
    return ir.save(x)


def counted(folder):
    """A shape that the device computes."""
    ir = new_ir(folder, "counted")
    x = ir.parameter("x", "?")
    return ir.save(ir.op("Negative", ir.op("Range", 0.0, ir.op("ReduceSum", x, [0]), 1.0)))


def ids(count):
    return {"ids": np.arange(count) % VOCABULARY}


def tokens(count, seed=0):
    return {"x": random(1, 2, count, WIDTH, seed=seed)}
