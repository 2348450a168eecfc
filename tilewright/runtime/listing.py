"""Names an instruction in a message."""

from tilewright.isa.disassembler import format_instruction
from tilewright.isa.encoding import EncodingError, decode
from tilewright.isa.machine import Machine
from tilewright.isa.program import Kernel


def instruction_text(machine: Machine, kernel: Kernel, pc: int) -> str:
    try:
        return " ".join(format_instruction(machine, decode(machine, kernel.code, pc)).split())
    except EncodingError as error:
        return f"({error})"
