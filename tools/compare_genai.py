"""The rows of ./dev compare for a model from GenAI's builder, inside ONNX Runtime and against its CPU provider."""

import functools
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tools import ort
from tools.decoding import answer
from tools.exports import export
from tools.keel_cli import Array
from tools.turns import Figures, in_turns, report

ROOM = 512
KEY_HEADS, HEAD_SIZE = 3, 64


class SessionDecoder:
    """One sequence of SmolLM2. With `room`, each past is bound to its present, and has room for so many tokens."""

    def __init__(self, session: Any, room: int = 0) -> None:
        self.session, self.room = session, room
        self.pasts = [port.name for port in session.get_inputs() if port.name.startswith("past_key_values")]
        self.reset()

    def reset(self) -> None:
        self.length = 0
        self.binding = self.session.io_binding()
        self.cache = {name: self.zeros() for name in self.pasts}
        self.binding.bind_output("logits")
        for name, past in self.cache.items():
            self.binding.bind_ortvalue_input(name, past)
            self.binding.bind_ortvalue_output(name.replace("past_key_values", "present"), past)

    def zeros(self) -> Any:
        """In the host's own memory, which starts on a cache line."""
        shape = (1, KEY_HEADS, self.room, HEAD_SIZE)
        value = ort.OrtValue.ortvalue_from_shape_and_type(shape, np.float32)
        value.update_inplace(np.zeros(shape, np.float32))
        return value

    def feed(self, ids: ArrayLike) -> Array:
        """The logits of the new tokens."""
        tokens = np.asarray(ids, np.int64)
        self.length += tokens.shape[1]
        inputs = {"input_ids": tokens, "attention_mask": np.ones((1, self.length), np.int64)}
        if self.room:
            for name, array in inputs.items():
                self.binding.bind_cpu_input(name, array)
            self.binding.bind_output("logits")
            self.session.run_with_iobinding(self.binding)
            first = self.binding.get_outputs_as_ortvaluevector()[0]
        else:
            values = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in inputs.items()}
            presents = [name.replace("past_key_values", "present") for name in self.cache]
            first, *rest = self.session.run_with_ort_values(["logits", *presents], values | self.cache)
            self.cache = dict(zip(self.cache, rest, strict=True))
        logits: Array = first.numpy()
        return logits


@functools.cache
def genai() -> Any:
    import onnxruntime_ep_keel as provider
    import onnxruntime_genai

    ort.keel_devices()
    onnxruntime_genai.register_execution_provider_library(provider.get_ep_name(), provider.get_library_path())
    return onnxruntime_genai


class GenaiDecoder:
    """The same under onnxruntime-genai: on Keel's first device, or with no `properties` on the CPU provider."""

    def __init__(self, folder: Path, properties: dict[str, str] | None = None, threads: int = 0) -> None:
        config = genai().Config(str(folder))
        if properties is not None:
            config.append_provider("KeelExecutionProvider")
            for name, value in properties.items():
                config.set_provider_option("KeelExecutionProvider", name, value)
        decoder = {"session_options": {"intra_op_num_threads": threads}} if threads else {}
        config.overlay(json.dumps({"model": {"decoder": decoder}, "search": {"max_length": ROOM}}))
        self.model = genai().Model(config)
        self.reset()

    def reset(self) -> None:
        self.generator = genai().Generator(self.model, genai().GeneratorParams(self.model))

    def feed(self, ids: ArrayLike) -> Array:
        """The logits of the last token."""
        self.generator.append_tokens(np.asarray(ids, np.int32))
        logits: Array = self.generator.get_logits()
        return logits


def compare(way: str, ours: Callable[[], Figures], theirs: Callable[[], Figures], rounds: int) -> None:
    turns = in_turns(ours, theirs, rounds)
    report(f"SmolLM2 int4, {way}, prompt", turns, "prompt", "tokens/s", "CPU provider")
    report(f"SmolLM2 int4, {way}, decoding", turns, "decode", "tokens/s", "CPU provider")


def in_sessions(device: str, rounds: int) -> None:
    path = export("smollm2-onnx") / "model.onnx"
    sessions = ort.keel_session(path, device), ort.host_session(path)
    for way, room in (("one cache", ROOM), ("new caches", 0)):
        ours, theirs = (functools.partial(answer, SessionDecoder(session, room)) for session in sessions)
        compare(way, ours, theirs, rounds)


def under_genai(_device: str, rounds: int) -> None:
    folder = export("smollm2-onnx")
    ours = functools.partial(answer, GenaiDecoder(folder, {}))
    # By itself, GenAI gives the CPU provider only half of the cores.
    for way, threads in (("GenAI", 0), ("GenAI, all cores", len(os.sched_getaffinity(0)))):
        compare(way, ours, functools.partial(answer, GenaiDecoder(folder, threads=threads)), rounds)
