"""Names an instruction in a message."""

from tilewright.isa.asm.disassembler import format_instruction
from tilewright.isa.binary.encoding import EncodingError, decode
from tilewright.isa.binary.program import Kernel
from tilewright.isa.machine import Machine


def instruction_text(machine: Machine, kernel: Kernel, pc: int) -> str:
    try:
        return " ".join(format_instruction(machine, decode(machine, kernel.code, pc)).split())
    except EncodingError as error:
        return f"({error})"
