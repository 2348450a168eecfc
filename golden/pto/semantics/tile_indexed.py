"""Accesses to memory at byte offsets that a tile holds."""

import numpy as np

from tilewright.golden.pto.call import Call, Fault, Semantics
from tilewright.golden.pto.tile_numbers import element
from tilewright.isa.dtypes import DTYPES, Array


def _access(call: Call, role: str, dtype: np.dtype) -> tuple[Array, Array, Array]:
    """The memory as elements of `dtype`, the lanes that take part, and the place of each of those."""
    memory, size = np.ascontiguousarray(call[role]).reshape(-1).view(np.uint8), dtype.itemsize
    active = call["p"] != 0 if "p" in call.operands else np.ones(call["idx"].shape, bool)
    offsets, last = call["idx"][active].astype(np.int64), (len(memory) // size - 1) * size
    if (bad := offsets[(offsets < 0) | (offsets > last) | (offsets % size != 0)]).size:
        hint = f"{bad[0]} is one; offsets count bytes, and are multiples of {size} from 0 to {last}"
        raise Fault("has an offset that is misaligned or outside its memory", hint)
    return memory[: last + size].view(dtype), active, offsets // size


def _gather(call: Call) -> Array:
    memory, active, places = _access(call, "from", DTYPES[call.type.dtype])
    result = np.full(call.type.shape, element(call.attributes["fill"], memory.dtype))
    result[active] = memory[places]
    return result


def _scatter(call: Call) -> tuple[()]:
    memory, active, places = _access(call, "into", call["a"].dtype)
    targets, latest = np.unique(places[::-1], return_index=True)
    memory[targets] = call["a"][active][::-1][latest]
    return ()


def _compare_and_swap(call: Call) -> Array:
    bits = np.dtype(f"u{call['new'].itemsize}")
    memory, _, places = _access(call, "into", bits)
    expect, new = (call[role].view(bits).ravel() for role in ("expect", "new"))
    found = np.empty_like(new)
    for lane, place in enumerate(places):
        found[lane] = memory[place]
        if found[lane] == expect[lane]:
            memory[place] = new[lane]
    return found.view(call["new"].dtype).reshape(call.type.shape)


SEMANTICS: dict[str, Semantics] = {
    "TPREFETCH": lambda call: (),
    **dict.fromkeys(("MGATHER", "MGATHER_MASK"), _gather),
    **dict.fromkeys(("MSCATTER", "MSCATTER_MASK"), _scatter),
    "MGATHER_CAS": _compare_and_swap,
    "GMOV": lambda call: call["a"],
}
