"""The rows of ./dev compare for Keel inside stock OpenVINO."""

from functools import partial

import keel
import openvino

from tools import minilm, routes
from tools.compare_encoders import tokens
from tools.compare_models import latency, model_path
from tools.decoding import Decoder, answer
from tools.turns import Config, in_turns, report


def encoder(device: str, rounds: int, config: Config) -> None:
    path, inputs = minilm.make_ir("int4"), tokens(128)
    peers = {
        "Keel alone": keel.compile_model(path, device, config),
        "OpenVINO": openvino.compile_model(path, "CPU", config),
    }
    for route in routes.ROUTES:
        request = openvino.compile_model(routes.read(route, path, device, config), "CPU", config).create_infer_request()
        for peer, compiled in peers.items():
            turns = in_turns(
                partial(latency, request, inputs), partial(latency, compiled.create_infer_request(), inputs), rounds
            )
            report(f"MiniLM int4 by {route}", turns, "ms", "ms", peer)


def chat(device: str, rounds: int, config: Config) -> None:
    path = model_path("smollm2-int4")
    theirs = Decoder(openvino.compile_model(path, "CPU", config))
    for route in routes.ROUTES:
        ours = Decoder(openvino.compile_model(routes.read(route, path, device, config), "CPU", config))
        turns = in_turns(partial(answer, ours), partial(answer, theirs), rounds)
        report(f"SmolLM2 int4 by {route}, prompt", turns, "prompt", "tokens/s")
        report(f"SmolLM2 int4 by {route}, decoding", turns, "decode", "tokens/s")
