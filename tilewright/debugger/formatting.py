"""Views and stops as text."""

from itertools import product

import numpy as np

from tilewright.debugger.stops import Stop
from tilewright.debugger.views import View, plain
from tilewright.debugger.watches import Hit

#: Of a larger view, only the ends of each axis are shown.
MAX_SHOWN = 1024
_ENDS, _ROW, _CHANGES = 4, 16, 8


def format_view(view: View) -> str:
    origin = f"  ({view.origin})" if view.origin else ""
    if not view.values.shape:
        return f"{view.name} = {_cell(view, ())}{origin}"
    heading, shape = f"{view.name}: {view.type_text}{origin}", view.values.shape
    if not view.defined.any() and view.valid.any():
        return heading
    cut = view.values.size > MAX_SHOWN
    shown = [[*range(_ENDS), *range(n - _ENDS, n)] if cut and n > 2 * _ENDS else [*range(n)] for n in shape]
    if len(shape) == 1:
        rows = [(shown[0][n : n + _ROW],) for n in range(0, len(shown[0]), _ROW)]
        table = [(f"[{view.axes[0][row[0]]}]", _cells(view, (), row)) for (row,) in rows]
    else:
        table = [
            (
                str([axis[n] for axis, n in zip(view.axes, outer, strict=False)]),
                _cells(view, outer, shown[-1]),
            )
            for _, outer in zip(range(MAX_SHOWN), product(*shown[:-1]), strict=False)
        ]
    margin, width = max(len(label) for label, _ in table), max(len(c) for _, cells in table for c in cells)
    lines = [f"  {label:{margin}}  {' '.join(cell.rjust(width) for cell in cells)}" for label, cells in table]
    notes = ["only the ends are shown, so slice it for more"] * cut
    if not view.valid.all():
        notes.append(". is undefined padding" if view.type.pad is None else "padding is in brackets")
    if (view.valid & ~view.defined).any():
        notes.append("? is not yet computed")
    return "\n".join([heading, *lines, *(f"  {note}" for note in notes)])


def _cells(view: View, outer: tuple[int, ...], columns: list[int]) -> list[str]:
    cells = [_cell(view, (*outer, column)) for column in columns]
    return [*cells[:_ENDS], "...", *cells[_ENDS:]] if columns[-1] - columns[0] >= len(columns) else cells


def _cell(view: View, index: tuple[int, ...]) -> str:
    if not view.defined[index]:
        return "?" if view.valid[index] else "."
    value = plain(np.asarray(view.values[index])).item()
    return str(value) if view.valid[index] else f"({value})"


def format_stop(stop: Stop) -> str:
    lines = [line for hit in stop.hits for line in _hit_lines(hit)]
    if stop.place is None:
        return "\n".join([*lines, "finished"])
    reached = f"breakpoint {', '.join(map(str, stop.breakpoints))} " if stop.breakpoints else ""
    return "\n".join([*lines, f"{'fault ' if stop.fault else reached}at {stop.place}"])


def _hit_lines(hit: Hit) -> list[str]:
    lines = [f"watch {hit.number}, {hit.expression}, written by {hit.writer}"]
    for change in hit.changes[:_CHANGES]:
        index = f"{list(change.index)} " if change.index else ""
        lines.append(f"  {index}{'?' if change.old is None else change.old} -> {change.new}")
    return lines + [f"  and {hit.count - _CHANGES:,} more"] * (hit.count > _CHANGES)
