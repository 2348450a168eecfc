"""The state of one core, and the effect of each queued instruction on it."""

from collections.abc import Mapping

import numpy as np

from tilewright.golden import numerics
from tilewright.golden.machine import matrix
from tilewright.golden.machine.memory import window
from tilewright.golden.machine.races import RaceError
from tilewright.golden.machine.unpack import unpack
from tilewright.golden.machine.vector import run_vector
from tilewright.isa.binary.encoding import Instruction
from tilewright.isa.dtypes import Array
from tilewright.isa.footprint import Footprint, footprints
from tilewright.isa.machine import InstructionSpec, Machine
from tilewright.isa.spec.hardware_contract import MATRIX_ACTIONS


class Core:
    def __init__(self, machine: Machine, external: Array | None = None) -> None:
        self.machine = machine
        self.sram = np.zeros(machine.arch.sram_bytes, np.uint8)
        self.external = np.zeros(0, np.uint8) if external is None else external
        self._sums = np.zeros((1, 0, 0), np.int64)

    def execute(self, instruction: Instruction, places: Mapping[str, Footprint] | None = None) -> Array:
        """Runs a legal instruction that has all its fields, and returns the bytes that it wrote.

        `places` are its footprints, with external ones moved to their bus addresses. May raise `BadStream`.
        """
        spec = self.machine.instructions[instruction.name]
        places = footprints(spec, instruction.fields) if places is None else places
        if spec.action in ("load", "store"):
            data = self._window(places["source"]).flatten()
        elif spec.action == "unpack":
            data = unpack(self._window(places["source"]), instruction.fields, self.machine.arch.line_bytes)
        elif spec.action in MATRIX_ACTIONS:
            data = self._run_matrix(spec, instruction.fields, places)
        elif spec.action == "sync":
            data = np.zeros(0, np.uint8)
        else:
            data = run_vector(self.machine, spec, instruction.fields, places, self.sram)
        if data.size:
            self._write(places["d"], data)
        return data

    def _window(self, place: Footprint) -> Array:
        return window(self.external if place.space == "external" else self.sram, place)

    def _write(self, place: Footprint, data: Array) -> None:
        if place.overlaps_itself:
            # The last write to an address wins; NumPy promises no order for a strided view.
            addresses, last = np.unique(place.addresses()[::-1], return_index=True)
            (self.external if place.space == "external" else self.sram)[addresses] = data[::-1][last]
        else:
            self._window(place)[...] = data.reshape(place.shape)

    def _run_matrix(
        self, spec: InstructionSpec, fields: Mapping[str, int], places: Mapping[str, Footprint]
    ) -> Array:
        starts = self.machine.enums["start"]
        earlier: Array = np.zeros((), np.int64)
        if fields["start"] != starts["zero"]:
            pixels = fields["out_h"] * fields["out_w"]
            earlier = self._sums[:, :pixels, : fields["n"]]
            if earlier.shape != (1, pixels, fields["n"]):
                raise RaceError("it continues sums that the matrix instruction before it did not leave")
            earlier = earlier << 8 if fields["start"] == starts["shifted"] else earlier
        if spec.action == "float_conv":
            sums = matrix.convolve_floats(fields, places, self.sram, earlier)
        elif spec.action == "float_depthwise":
            sums = matrix.convolve_floats_depthwise(fields, places, self.sram, earlier)
        else:
            convolve = matrix.convolve if spec.action == "conv" else matrix.convolve_depthwise
            sums = numerics.wrap(convolve(fields, places, self.sram) + earlier, 32)
        if not fields["finish"]:
            self._sums = sums
            return np.zeros(0, np.uint8)
        self._sums = sums[:1, :0]
        return matrix.drain(self.machine, spec, fields, places, self.sram, sums)
