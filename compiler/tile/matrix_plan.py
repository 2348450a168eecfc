"""What a matrix stage has to compute, and a way to cut it into tiles."""

from dataclasses import dataclass

from tilewright.compiler.tile.boxes import WindowAxis, pieces
from tilewright.compiler.tile.builder import Epilogue
from tilewright.isa.machine import Architecture, InstructionSpec, Machine


@dataclass(frozen=True)
class Problem:
    """A convolution; a matrix product is one with a single row and a 1x1 kernel.

    `channels` counts the inputs of one group. `planes` is 2 when an input takes two byte passes.
    With `plain_sums`, the results are the int32 sums themselves, so the vector unit can add up parts of them.
    `sharers` cores have such a problem at once, and take turns on the bus.
    """

    batch: int
    out_h: int
    out_w: int
    outputs: int
    kh: int
    kw: int
    channels: int
    groups: int
    y: WindowAxis
    x: WindowAxis
    depthwise: bool
    planes: int
    floats: bool
    loads_input: bool
    loads_weights: bool
    weights_by_batch: bool
    constant_weights: bool
    weights_come_early: bool
    parameter_bytes: int
    result_bytes: int
    plain_sums: bool
    epilogue: Epilogue
    budget: int
    sharers: int = 1
    #: Whether the bus has had the time to bring all of them before the stage starts.
    weights_are_there: bool = False

    @property
    def group_outputs(self) -> int:
        return self.outputs // self.groups

    @property
    def element_bytes(self) -> int:
        return 2 if self.floats else 1

    @property
    def loads_both(self) -> bool:
        """Whether neither operand can be there, or on its way, before the stage starts."""
        return self.loads_input and self.loads_weights and not self.constant_weights and self.groups == 1

    def spec(self, machine: Machine) -> InstructionSpec:
        """A machine may lack all but `conv`, which then stands in until the layer is refused."""
        key = ("tw.depthwise" if self.depthwise else "tw.conv2d") + ".float" * self.floats
        return machine.selection.get(key) or machine.selection["tw.conv2d"]

    def pass_depth(self, arch: Architecture) -> int:
        return arch.float_rows if self.floats else arch.rows


@dataclass(frozen=True)
class Plan:
    """Tile sizes. A sum is split where `kh`, `kw` or `channels` is less than the problem's.

    With `keep`, every tile of the inner loop's operand stays in the scratchpad. The first `lead` tiles of the
    outer loop then take turns with those as they arrive, so that the array has work sooner. With two
    `addends`, each half of the channels has tiles and sums of its own, so the first tiles come sooner still.
    """

    out_h: int
    out_w: int
    outputs: int
    kh: int
    kw: int
    channels: int
    pixels_outermost: bool
    keep: bool
    double_buffered: bool
    lead: int = 1
    addends: int = 1


def output_tiles(problem: Problem, size: int) -> list[list[range]]:
    """A tile holds whole groups, or lies within one; each list is then a group's."""
    span = problem.group_outputs if size < problem.group_outputs else problem.outputs
    return [pieces(span, size, start) for start in range(0, problem.outputs, span)]
