"""Reads memory on every core, and does as little else as it can. It shares no code with Keel."""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

PIECES_PER_CORE = 8

# A core reads four streams faster than one, and more no faster.
SOURCE = """
extern "C" long read_words(const long* words, long count) {
    const long *a = words, *b = a + count / 4, *c = b + count / 4, *d = c + count / 4;
    long sum = 0;
    for (long i = 0; i < count / 4; ++i) sum ^= a[i] ^ b[i] ^ c[i] ^ d[i];
    return sum;
}
"""


def reader(data: NDArray[np.uint8]) -> Callable[[], object]:
    """NumPy asks for huge pages for a large array, as Keel does for its weights."""
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "read.so"
        words = ["g++", "-O3", "-march=native", "-shared", "-fPIC", "-x", "c++", "-", "-o", str(library)]
        subprocess.run(words, input=SOURCE, text=True, check=True)
        read_words = ctypes.CDLL(str(library)).read_words
    read_words.argtypes = [ctypes.c_void_p, ctypes.c_long]
    cores = len(os.sched_getaffinity(0))
    # Each stream starts on a cache line.
    lines = data[-data.ctypes.data % 64 :]
    pieces = np.array_split(lines[: len(lines) // 256 * 256].reshape(-1, 256), PIECES_PER_CORE * cores)
    threads = ThreadPoolExecutor(cores)
    return lambda: list(threads.map(lambda piece: read_words(piece.ctypes.data, piece.size // 8), pieces))
