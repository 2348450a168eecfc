"""Decides what each barrier costs."""

from collections.abc import Iterator, Sequence

from tilewright.isa.pto.typed import Op, walk


def merged_barriers(ops: Sequence[Op]) -> Iterator[tuple[Op, Op]]:
    """Each barrier that adds nothing to an earlier one in its body, with that one.

    No load or store may lie between the two. A global barrier is a meeting with whoever waits for its tag, so
    it merges only into a global one of the same tag.
    """
    standing: list[Op] = []
    for op in ops:
        if op.name == "barrier":
            is_local = op.attributes["scope"] == "local"
            if standing and (is_local or standing[-1].attributes == op.attributes):
                yield op, standing[-1]
            else:
                standing.append(op)
        elif any(inner.name == "barrier" or inner.operands.keys() & {"from", "into"} for inner in walk([op])):
            standing.clear()
        for block in op.blocks:
            yield from merged_barriers(block.ops)
