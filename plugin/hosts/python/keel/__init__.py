"""Inference on any OpenCL device, with OpenVINO's API: `import keel as ov`."""

from keel import llama, onnxruntime, openvino, optimum, properties
from keel._audit import AuditReport, Fault, audit
from keel._block_float import bfp_quantize, mx_quantize
from keel._core import CompiledModel, Core, compile_model, get_version
from keel._errors import Cancelled, Error, InputError
from keel._model import Model, Node, NodeOutput
from keel._native import Contract, Precision, ScaleOrder, StepInfo
from keel._ports import ConstOutput, Output, Results
from keel._profiling import ProfilingInfo
from keel._queue import AsyncInferQueue
from keel._remote import RemoteContext, RemoteTensor
from keel._request import InferRequest, VariableState
from keel._shapes import Dimension, PartialShape, Shape
from keel._tensor import Tensor
from keel._types import Type

__version__ = get_version()

__all__ = [
    "AsyncInferQueue",
    "AuditReport",
    "Cancelled",
    "CompiledModel",
    "ConstOutput",
    "Contract",
    "Core",
    "Dimension",
    "Error",
    "Fault",
    "InferRequest",
    "InputError",
    "Model",
    "Node",
    "NodeOutput",
    "Output",
    "PartialShape",
    "Precision",
    "ProfilingInfo",
    "RemoteContext",
    "RemoteTensor",
    "Results",
    "ScaleOrder",
    "Shape",
    "StepInfo",
    "Tensor",
    "Type",
    "VariableState",
    "audit",
    "bfp_quantize",
    "compile_model",
    "get_version",
    "llama",
    "mx_quantize",
    "onnxruntime",
    "openvino",
    "optimum",
    "properties",
]
