"""Places in a compiled program: their text, listings, and breakpoints."""

from collections.abc import Callable
from dataclasses import replace

from tilewright.debugger.target import CONTEXT, Place, UsageError, unknown, whole_number
from tilewright.isa.binary import encoding
from tilewright.isa.binary.program import HostStep, Kernel, Program
from tilewright.isa.machine import WORD_BYTES, Machine
from tilewright.runtime.listing import instruction_text

HOST = "host"


class MachineCode:
    def __init__(self, machine: Machine, program: Program) -> None:
        self._machine, self._program = machine, program
        self._places: dict[tuple[int, int | None], Place] = {}
        self._starts: dict[int, list[int]] = {}

    def place(self, number: int, pc: int | None, depth: int = 0, core: int | None = None) -> Place:
        if (number, pc) not in self._places:
            step = self._program.steps[number]
            if isinstance(step, HostStep):
                place = Place(HOST, f"{step.kind} on the host", step=number, layer=step.layer)
            else:
                assert pc is not None
                text, origin = instruction_text(self._machine, step, pc), step.origins.get(pc)
                name = "illegal" if text.startswith("(") else text.split()[0]
                place = Place(name, text, step=number, pc=pc, layer=origin.layer if origin else None)
            self._places[number, pc] = place
        place = self._places[number, pc]
        return replace(place, depth=depth, core=core) if depth or core is not None else place

    def layer_text(self, index: int) -> str:
        layers = self._program.layers
        return f"layer {index}" + (
            f": {layers[index].name} ({layers[index].op})" if index < len(layers) else ""
        )

    def listing(self, number: int, here: int | None, around: int | None) -> list[str]:
        if not self._program.steps:
            return []
        if isinstance(self._program.steps[number], HostStep):
            return [f"   {self.place(number, None)}"]
        starts = self._instructions(number)
        if around is not None:
            self._check_pc(number, around)
        middle = here if around is None else around
        index = len(starts) - 1 if middle is None else sum(pc < middle for pc in starts)
        return [
            f"{'->' if pc == here else '  '} {pc:4}  {self.place(number, pc).text}"
            for pc in starts[max(index - CONTEXT, 0) : index + CONTEXT + 1]
        ]

    def condition(self, words: str, current: int) -> tuple[str, Callable[[Place], bool]]:
        first, *others = words.split(maxsplit=1)
        keyword, rest = first.lower(), "".join(others)
        if keyword == "layer":
            return self._at_layer(rest.strip('"'))
        if keyword == "line":
            raise UsageError("machine code has no lines to stop at", "give a pc, a mnemonic or a layer")
        if keyword == "pc" or not keyword[0].isalpha():
            step, colon, address = (rest if keyword == "pc" else words).rpartition(":")
            number, pc = whole_number(step, "a step") if colon else current, whole_number(address, "a pc")
            self._check_pc(number, pc)
            return self.place(number, pc).position, lambda place: (place.step, place.pc) == (number, pc)
        if (name := words.lower()) not in (*self._machine.instructions, HOST):
            raise unknown("mnemonic", words, [*self._machine.instructions, HOST])
        return name, lambda place: place.name == name

    def _at_layer(self, word: str) -> tuple[str, Callable[[Place], bool]]:
        """By its number, its name, its operator or a tensor that it computes."""
        names: dict[str, list[int]] = {}
        for index, layer in enumerate(self._program.layers):
            for name in {str(index), layer.name, layer.op, *(o.tensor.label for o in layer.outputs)} - {""}:
                names.setdefault(name.lower().removeprefix("%"), []).append(index)
        if not (layers := names.get(word.lower().removeprefix("%"))):
            raise unknown("layer", word, names)
        # By layer and core. Each core's code ends in its only `halt`.
        entries: dict[tuple[int, int], tuple[int, int | None]] = {}
        for number, step in enumerate(self._program.steps):
            if isinstance(step, HostStep):
                entries.setdefault((step.layer, 0), (number, None))
            else:
                core = 0
                for pc in self._instructions(number):
                    if pc in step.origins:
                        entries.setdefault((step.origins[pc].layer, core), (number, pc))
                    else:
                        core += self.place(number, pc).name == self._machine.halt.name
        if not (firsts := {entry for (index, _), entry in entries.items() if index in layers}):
            hint = "it needs none, or is fused into a layer next to it"
            raise UsageError(f"{self.layer_text(layers[0])} has no instruction", hint)
        text = self.layer_text(layers[0]) if len(layers) == 1 else f"layers {', '.join(map(str, layers))}"
        return text, lambda place: (place.step, place.pc) in firsts

    def _check_pc(self, number: int, pc: int) -> None:
        kernels = [str(n) for n, step in enumerate(self._program.steps) if isinstance(step, Kernel)]
        if str(number) not in kernels:
            hint = f"write STEP:PC, with a step from {', '.join(kernels)}" if kernels else "the host runs all"
            raise UsageError(f"step {number} is no kernel", hint)
        if pc not in (starts := self._instructions(number)):
            nearest = min(starts, key=lambda start: abs(start - pc), default=0)
            raise UsageError(f"no instruction starts at pc {pc}", f"the nearest is at pc {nearest}")

    def _instructions(self, number: int) -> list[int]:
        kernel = self._program.steps[number]
        assert isinstance(kernel, Kernel)
        if number not in self._starts:
            starts, pc = [], 0
            while pc < len(kernel.code) // WORD_BYTES:
                starts.append(pc)
                try:
                    pc += encoding.length(self._machine, encoding.decode(self._machine, kernel.code, pc))
                except encoding.EncodingError:
                    pc += 1
            self._starts[number] = starts
        return self._starts[number]
