"""The parts of the scratchpad and of external memory that one random program works in."""

from dataclasses import dataclass
from random import Random

from tilewright.isa.binary.program import (
    CONSTANT_SEGMENT,
    FIRST_TENSOR_SEGMENT,
    PROGRAM_SEGMENT,
    SCRATCH_SEGMENT,
)
from tilewright.isa.machine import Machine
from tilewright.verification.fuzz.programs.linking import PAGE_BYTES
from tilewright.verification.fuzz.programs.sketch import Tensor

# Elements stay aligned from one copy of the image to the next, but no bit of an address repeats with it.
_IMAGE_BYTES = 4092
# Any program that reads itself is at least one `load` long.
_OWN_CODE_BYTES = 32
_LARGEST_TABLE = 256


@dataclass(frozen=True)
class Memory:
    """A few windows, so that instructions meet each other's bytes and the first loads are short."""

    sram: list[range]
    segments: dict[int, list[range]]
    writable: list[int]
    tensors: dict[int, Tensor]
    image: int
    scratch_bytes: int


def random_memory(machine: Machine, rng: Random) -> Memory:
    arch = machine.arch
    size = min(max(2 * _LARGEST_TABLE, 40 * arch.line_bytes), arch.sram_bytes // 2)
    numbers = range(FIRST_TENSOR_SEGMENT, machine.limits.segments)
    image, *others = rng.sample(numbers, min(len(numbers), 4))
    tensors = {image: Tensor(_IMAGE_BYTES, rng.randrange(PAGE_BYTES), False)}
    for index, number in enumerate(others):
        length = size + rng.randrange(size)
        phase = rng.choice((rng.randrange(PAGE_BYTES), -rng.randrange(length), -rng.randrange(length)))
        tensors[number] = Tensor(length, phase % PAGE_BYTES, index != 1)
    # The tensors follow the scratch, so it decides how high their addresses are. Its bytes cost time.
    scratch = size + rng.getrandbits(rng.choices((12, 16, 20, 24), (60, 30, 9, 1))[0])
    segments = {number: [range(tensor.size)] for number, tensor in tensors.items()} | {
        PROGRAM_SEGMENT: [range(_OWN_CODE_BYTES)],
        CONSTANT_SEGMENT: [range(rng.randint(64, 160))],
        SCRATCH_SEGMENT: [range(size), range(scratch - size, scratch)],
    }
    writable = [SCRATCH_SEGMENT, *(number for number, tensor in tensors.items() if tensor.writable)]
    return Memory(_sram_windows(machine, rng, size), segments, writable, tensors, image, scratch)


def _sram_windows(machine: Machine, rng: Random, size: int) -> list[range]:
    """Across the ends of banks, at the ends of the scratchpad, or all in one bank, whose ports then clash."""
    arch, starts = machine.arch, []
    crowded = rng.randrange(arch.banks) * arch.bank_bytes if rng.random() < 0.2 else None
    for _ in range(rng.randint(2, 4)):
        boundary = rng.randrange(arch.banks) * arch.bank_bytes - rng.randrange(size)
        start = rng.choice((boundary, boundary, rng.randrange(arch.sram_bytes), rng.choice((0, 1 << 32))))
        start = start if crowded is None else crowded + rng.randrange(max(arch.bank_bytes - size, 1))
        starts.append(min(max(start, 0), arch.sram_bytes - size))
    windows = [range(start, start + size) for start in sorted(set(starts))]
    if windows[-1].start < windows[0].stop:  # A result and an operand may each need a whole window.
        start = (windows[0].start + arch.sram_bytes // 2) % arch.sram_bytes
        windows.append(range(start := min(start, arch.sram_bytes - size), start + size))
    return windows
