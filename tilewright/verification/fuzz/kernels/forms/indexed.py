"""The forms of operations that take indices or sort, whose operands' values must be right too."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tilewright.isa.dtypes import DTYPES, FLOATS, item_bytes
from tilewright.isa.pto.ir import Type
from tilewright.verification.fuzz.kernels.draft import Draft
from tilewright.verification.fuzz.kernels.operands import any_value, new_segment, new_value, value_like
from tilewright.verification.fuzz.kernels.use import Use


def _memory(d: Draft, use: Use) -> None:
    dtype, shape = d.rng.choice(d.dtypes), d.shape(2)
    memory = new_segment(d, dtype, d.shape(2)) if "into" in use.roles else any_value(d, "tensor")
    kind = Type(shape, memory.type.dtype, "tile")
    offsets = np.array(d.rng.choices(range(memory.type.elements), k=kind.elements)) * item_bytes(kind.dtype)
    for role in use.roles:
        if role == "idx":
            index = replace(kind, dtype=d.rng.choice(("i32", "u32")))
            use.operands[role] = new_value(d, index, offsets.astype(DTYPES[index.dtype]).reshape(shape))
        elif role in ("from", "into"):
            use.operands[role] = memory
        else:
            use.operands[role] = value_like(d, kind, dtype="pred" if role == "p" else kind.dtype)
    use.results = int("GATHER" in use.name)


def _rows(d: Draft, use: Use) -> None:
    """A scatter's targets are distinct."""
    a = use.begin(d, rank=2)
    (rows, columns), dtype = a.shape, d.rng.choice(("i16", "u16", "i32", "u32"))
    if use.name == "TGATHER":
        count = d.rng.randint(1, rows + 1)
        picks = [d.rng.choices(range(rows), k=count) for _ in range(d.rng.randint(1, columns))]
    else:
        use.declared = replace(a, shape=(rows + d.rng.randint(0, 2), columns))
        picks = [d.rng.sample(range(use.declared.shape[0]), rows) for _ in range(columns)]
    indices = np.array(picks, DTYPES[dtype]).T
    use.operands["idx"] = new_value(d, Type(indices.shape, dtype, "tile"), indices)


def _histogram(d: Draft, use: Use) -> None:
    a = use.begin(d, rank=2, dtypes=("u16", "u32"))
    use.operands["f"] = value_like(d, Type((max(a.shape[0], 3), 1), "u8", "tile"))


def _sort(d: Draft, use: Use) -> None:
    use.begin(d, rank=2, dtypes=FLOATS)
    use.results = 2


def _merge(d: Draft, use: Use) -> None:
    dtype, use.attributes["down"] = d.rng.choice(d.dtypes), d.chance()
    for role in "ab":
        row = sorted((d.rng.randint(0, 40) / 4 for _ in range(d.size())), reverse=use.attributes["down"])
        use.operands[role] = new_value(d, Type((1, len(row)), dtype, "tile"), np.array([row], DTYPES[dtype]))


FORMS: dict[str, Callable[[Draft, Use], None]] = {
    "M(GATHER|SCATTER).*": _memory,
    "TGATHER|TSCATTER": _rows,
    "THISTOGRAM": _histogram,
    "TSORT": _sort,
    "TMRGSORT": _merge,
}
