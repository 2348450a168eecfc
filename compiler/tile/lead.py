"""How far the loading of constants runs ahead of the stages that use them."""

import math

from tilewright.compiler.plan.chains import needed_boxes
from tilewright.compiler.plan.cost import STEP_CODE_BYTES, load_word_cycles
from tilewright.compiler.tile.boxes import box_shape
from tilewright.compiler.tile.builder import StageBuilder
from tilewright.compiler.tile.matrix import least_array_cycles
from tilewright.compiler.tile.vector import lane_cycles
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.operations import MATRIX

#: Constants that wait have at most this share of a stage's room.
_WAITING_SHARE = 1 / 3


class BusLead:
    """Sees the stages of one core in order. Loads keep theirs too, so a tensor's holds up all that follow."""

    def __init__(self) -> None:
        self._bytes = 0.0

    def covers(self, builder: StageBuilder) -> bool:
        """Whether all of the stage's constants can be there as it starts."""
        stage, arch = builder.stage, builder.machine.arch
        if not stage.computes or stage.depth or stage.core is not None or builder.sharers > 1:
            self._bytes = 0
            return False
        constants = STEP_CODE_BYTES
        streams = False
        for value, box in needed_boxes(stage, builder.share):
            constants += math.prod(box_shape(box)) * item_bytes(value.dtype) * builder.is_constant(value)
            streams |= not (builder.is_constant(value) or builder.is_resident(value))
        shape, lead = box_shape(builder.share), min(self._bytes, _WAITING_SHARE * builder.budget)
        array = least_array_cycles(builder, shape) if stage.ops[0].name in MATRIX else 0
        rate = arch.bus_bytes / load_word_cycles(arch, constants=True)
        self._bytes = (
            0 if streams else max(lead + max(array, lane_cycles(builder, shape)) * rate - constants, 0)
        )
        return constants <= lead
