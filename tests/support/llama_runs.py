"""Runs a GGUF model through the llama-cpp-python package, on Keel or on llama.cpp's CPU backend."""

import contextlib
import re

import numpy as np


def opened(llama_cpp, path, on_keel, **options):
    # Without the second, llama.cpp would send the prompts of its CPU's run to a GPU of Keel's.
    placing = {"n_gpu_layers": -1} if on_keel else {"n_gpu_layers": 0, "op_offload": False}
    model = llama_cpp.Llama(str(path), n_ctx=512, n_threads=2, verbose=True, **(placing | options))
    return contextlib.closing(model)


def logits(llama_cpp, path, tokens, on_keel, steps=4, **options):
    """Of every token. The last few go one at a time."""
    with opened(llama_cpp, path, on_keel, logits_all=True, **options) as model:
        model.eval(tokens[:-steps])
        for token in tokens[-steps:]:
            model.eval([token])
        return model.scores[: len(tokens)].copy()


def embeddings(llama_cpp, path, texts, on_keel, **options):
    """Of every token, from one batch."""
    with opened(
        llama_cpp, path, on_keel, embedding=True, pooling_type=llama_cpp.LLAMA_POOLING_TYPE_NONE, **options
    ) as model:
        return np.concatenate(model.embed(texts))


def most_splits(log):
    """Without the first line in its log, a host has run on its CPU."""
    assert "KEEL0 model buffer size" in log
    return max(int(count) for counts in re.findall(r", splits = ([\d /]+),", log) for count in counts.split("/"))
