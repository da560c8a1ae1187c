import enum
from datetime import timedelta

from keel._errors import printable
from keel._native import StepInfo


class ProfilingInfo:
    """A step in OpenVINO's terms. `step` has the rest, such as all the nodes that are fused into it."""

    class Status(enum.Enum):
        NOT_RUN = 0
        OPTIMIZED_OUT = 1
        EXECUTED = 2

    NOT_RUN = Status.NOT_RUN
    OPTIMIZED_OUT = Status.OPTIMIZED_OUT
    EXECUTED = Status.EXECUTED

    def __init__(self, step: StepInfo) -> None:
        self.step = step
        self.status = self.Status.EXECUTED
        self.node_name = step.nodes[0] if step.nodes else step.op
        self.node_type = step.op
        self.exec_type = step.kernel
        self.real_time = self.cpu_time = timedelta(milliseconds=step.milliseconds)

    def __repr__(self) -> str:
        return f"<ProfilingInfo: '{printable(self.node_name)}' {self.exec_type} {self.step.milliseconds:.3f} ms>"
