"""Stock OpenVINO in a process of its own, since at the edges of an op it can crash, hang or damage its heap."""

import functools
import multiprocessing
import os
import resource
import signal

import openvino as ov
import openvino.opset13 as ops
from openvino.utils.node_factory import NodeFactory
from oracle import IN_F32

# A model takes milliseconds. These end one that loops, or that fills a tensor of a size that it has mistaken.
PROCESSOR_SECONDS = 3
PATIENCE_SECONDS = 60
MOST_BYTES = 2 << 30


factory = functools.cache(lambda opset: NodeFactory(f"opset{opset}"))


def run(core, layers):
    """In the form that stock takes best: fixed sizes, and settings that are constants."""
    parameters, inputs, nodes = [], [], []
    for kind, opset, data, settings, attributes in layers:
        sources = [ops.parameter(array.shape, ov.Type(array.dtype)) for array in data]
        constants = [ops.constant(ov.Tensor(array.copy())) for array in settings]
        nodes.append(factory(opset).create(kind, sources + constants, attributes))
        parameters += sources
        inputs += [array.copy() for array in data]
    model = ov.Model([ops.result(output) for node in nodes for output in node.outputs()], parameters)
    request = core.compile_model(model, "CPU", {**IN_F32, "INFERENCE_NUM_THREADS": 1}).create_infer_request()
    request.infer(inputs)
    outputs = iter(request.output_tensors)
    return [[next(outputs).data.copy() for _ in node.outputs()] for node in nodes]


def serve(pipe):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    core = ov.Core()
    while True:
        layers = pipe.recv()
        signal.setitimer(signal.ITIMER_PROF, PROCESSOR_SECONDS)
        try:
            answer = run(core, layers)
        except (RuntimeError, MemoryError):
            answer = "it refuses the layer"
        pipe.send(answer)


class Stock:
    def __init__(self):
        # A new process then costs a fork, and not an import.
        self.context = multiprocessing.get_context("forkserver")
        self.context.set_forkserver_preload(["openvino"])
        self.process = self.pipe = None

    def outputs(self, layers):
        """For each layer, a list of arrays, or else why there is none.

        They share one model, since compiling any model takes as long as twenty more layers do.
        """
        answers = self.ask(layers)
        if not isinstance(answers, str):
            return answers
        half = len(layers) // 2
        return self.outputs(layers[:half]) + self.outputs(layers[half:]) if half else [answers]

    def ask(self, layers):
        if self.process is None:
            self.pipe, other_end = self.context.Pipe()
            self.process = self.context.Process(target=serve, args=[other_end], daemon=True)
            self.process.start()
            other_end.close()
        try:
            self.pipe.send(layers)
            if self.pipe.poll(PATIENCE_SECONDS):
                return self.pipe.recv()
        except (EOFError, ConnectionError):
            pass
        self.close()
        return "it crashes or hangs"

    def close(self):
        if self.process is not None:
            self.process.kill()
            self.process.join()
            self.pipe.close()
            self.process = None
