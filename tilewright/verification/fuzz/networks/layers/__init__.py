"""Random TFLite layers. Each takes a tensor, and gives None if it does not suit that one."""

from collections.abc import Callable, Mapping, Sequence

from tilewright.verification.fuzz.networks.builder import Handle
from tilewright.verification.fuzz.networks.draw import LayerDraw
from tilewright.verification.fuzz.networks.layers import lanes, moves, products, recurrence

Step = Callable[[Handle, LayerDraw], Handle | list[Handle] | None]

_ANY_TYPE: Sequence[Step] = (
    *(products.convolution,) * 4,
    *(products.depthwise, lanes.arithmetic) * 3,
    *(products.dense, products.pool, products.residual, moves.join) * 2,
    products.transposed_convolution,
    lanes.maximum_or_minimum,
    lanes.reduction,
    lanes.rectifier,
    moves.rearrangement,
    moves.padding,
    moves.split,
    moves.part,
    moves.resize,
    recurrence.loop,
)
_NOT_SHORTS: Sequence[Step] = (*_ANY_TYPE, lanes.arg_extreme, lanes.sloped_rectifier, recurrence.conditional)
_BYTES: Sequence[Step] = (*_NOT_SHORTS, lanes.requantize, lanes.smooth_activation)
_STATEFUL: Sequence[Step] = (recurrence.recurrent_layer, recurrence.history) * 2

#: What the accelerator runs for each type of activation, each as often as it is to be drawn.
STEPS: Mapping[str, Sequence[Step]] = {
    "i8": (*_BYTES, *_STATEFUL, products.batch_matmul),
    "u8": _BYTES,
    "i16": (*_ANY_TYPE, lanes.requantize),
    "f32": (*_NOT_SHORTS, *_STATEFUL, products.batch_matmul, *(lanes.float_function,) * 5),
}
