"""Mali: Mesa's Panfrost, which Debian builds only for Arm, under QEMU. Arm's own compiler is in no package registry."""

import re

from tools.judge.code import Access, Compiled, Effect, Files, Instruction, Unit
from tools.judge.compiler import number
from tools.judge.mesa import Mesa

LANES = 16
REGISTERS_AT_FULL_OCCUPANCY = 32
LANE_PRODUCTS = {"IDPADD": (Unit.DOT, 4), "FMA.f32": (Unit.FLOAT, 1), "FMA.v2f16": (Unit.FLOAT, 2)}


def operand(text: str) -> int | str:
    """A constant is a word of a table, or one byte of such a word."""
    if found := re.fullmatch(r"#?(0x[0-9A-F]+)(?:\.b(\d)+)?", text):
        return int(found[1], 16) >> 8 * int(found[2]) & 0xFF if found[2] else int(found[1], 16)
    return text.replace("^", "").removesuffix(".h0")


def read_instruction(line: str, index: int) -> Instruction:
    name, _, text = line.partition(" ")
    parts, operands = name.split("."), [operand(each.strip()) for each in text.split(",")]
    made = Instruction(parts[0], falls_through="end" not in parts)
    if parts[0] == "BRANCHZ":
        made.targets = [str(index + 1 + int(text.rpartition(":")[2]))]
        made.falls_through = operands[0] != 0
        made.jumps_if = (str(operands[0]), "eq" not in parts) if made.falls_through else None
    elif parts[0] != "STORE":
        made.writes = re.findall(r"r\d+", str(operands[0]))
        if parts[0] in ("IADD_IMM", "IADD", "MOV") and parts[1].endswith("32"):
            made.effect = Effect("add", tuple(operands[1:]))
        elif parts[0] == "ICMP_OR" and parts[1].endswith("32") and operands[-1] == 0:
            made.effect = Effect(parts[2], tuple(operands[1:3]))
    # Local memory is ordinary memory, and takes the same instructions.
    if parts[0] in ("LOAD", "STORE"):
        made.access = Access(
            f"{'scratch' if 'force' in parts else 'global'} {parts[0].lower()}", int(parts[1][1:]) // 8
        )
    elif parts[0] == "LD_CVT":  # a pixel of an image
        made.access = Access("global load", 4 * len(made.writes))
    # A plain product is an FMA that adds -0.
    for prefix, (unit, products) in LANE_PRODUCTS.items():
        if name.startswith(prefix) and not text.endswith("0x0.neg"):
            made.unit, made.products = unit, products * LANES
    return made


def read_assembly(listing: str) -> list[Instruction]:
    lines = re.findall(r"^   ([A-Z].*)", listing, re.MULTILINE)
    instructions = [read_instruction(line, index) for index, line in enumerate(lines)]
    for target in {target for each in instructions for target in each.targets if int(target) < len(lines)}:
        instructions[int(target)].labels = [target]
    return instructions


class Mali(Mesa):
    processor = "arm64"
    driver = "panfrost"
    heading = " spill cost, "

    def settings(self) -> dict[str, str]:
        # Not `statsfull`, which walks every path through the branches, and may never end.
        return {"PAN_GPU_ID": "a867", "BIFROST_MESA_DEBUG": "shaders,shaderdb"}

    def title(self) -> str:
        return f"Panfrost of Mesa {self.version()}, and not Arm's compiler, for the Mali-G610, the nearest that it has"

    def read(self, files: Files, group_size: int | None) -> Compiled:
        log = files["log"]
        start = log.rfind("\n", 0, log.rindex(self.heading))
        code, figures = log[:start], log[start:]
        registers = number(r"(\d+) registers used", figures)
        return Compiled(
            read_assembly(code.rpartition("\n}")[2]),
            lanes=LANES,
            registers=registers,
            spills=4 * number(r"(\d+):\d+ spills:fills", figures),
            scratch=number(r"private memory: (\d+)", figures),
            local_memory=number(r"local memory: (\d+)", figures),
            occupancy="2/2" if registers <= REGISTERS_AT_FULL_OCCUPANCY else "1/2",
        )
