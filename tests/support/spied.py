"""Runs a decoder in a process of its own, under opencl_spy.cpp, and gives the calls that it made."""

import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

import keel
import numpy as np

from tools.decoding import Decoder

LIBRARY = Path(__file__).parents[2] / "build/lib/libopencl-spy.so"
COUNTS = ("launches", "waits", "buffers", "copies")
UNLIMITED = 2**64 - 1
# PoCL then gets a GPU's kernels, and moves data by reads and writes.
AS_GPU = {"OPENCL_SPY_GPU": "Portable Computing Language"}


class Spy(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_uint64) for name in (*COUNTS, "largest_buffer", "failing_launch")),
        *((name, ctypes.c_uint64) for name in ("calls", "failing_call", "stays_lost", "contexts")),
        *((name, ctypes.c_int64) for name in ("references", "mappings")),
        ("failed", ctypes.c_char_p),
        *((name, ctypes.c_uint64) for name in ("commands", "dropped_command", "mapped_bytes", "buffer_bytes")),
        *((name, ctypes.c_uint64) for name in ("read_bytes", "written_bytes", "pinned_bytes")),
        ("most_references", ctypes.c_int64),
    ]


def current_spy():
    return Spy.in_dll(ctypes.CDLL(None), "opencl_spy")


class Counts:
    """What the spy saw since this was made."""

    def __init__(self):
        self.before = type(current_spy()).from_buffer_copy(current_spy())

    def __getattr__(self, name):
        return getattr(current_spy(), name) - getattr(self.before, name)


def feed(model, cache, steps, wrapper=()):
    """A step has `tokens`, and perhaps `largest_buffer`. Each gives its counts, and its `logits` or its `error`."""
    preload = ["sh", "-c", 'LD_PRELOAD="$0 $LD_PRELOAD" exec "$@"', LIBRARY]
    words = [*wrapper, *preload, sys.executable, __file__, model, cache, json.dumps(steps)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    return json.loads(subprocess.check_output(words, env=environment))


def main(model, cache, steps):
    spy = current_spy()
    decoder, results = Decoder(keel.compile_model(model, "cl:0", {"CACHE_DIR": cache})), []
    for step in json.loads(steps):
        for name in COUNTS:
            setattr(spy, name, 0)
        spy.most_references = references = spy.references
        spy.largest_buffer = step.get("largest_buffer", UNLIMITED)
        try:
            result = {"logits": decoder.feed(np.arange(step["tokens"])[None] % 100)[0, -1, :8].tolist()}
        except keel.Error as error:
            result = {"error": str(error)}
        result["most_new_objects"] = spy.most_references - references
        results.append(result | {name: getattr(spy, name) for name in COUNTS})
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
