"""A profile as one HTML page that loads nothing and runs no script."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from tilewright.analysis.profiling import charts, wording
from tilewright.analysis.profiling.causes import CAUSES, LIMITS, by_limit, limit_of
from tilewright.analysis.profiling.result import CYCLE_MODEL, Profile, source_name
from tilewright.analysis.profiling.saved import LayerPair, SavedRun, paired_layers
from tilewright.rendering.templates import templates_of

#: A table of layers has no more rows. The JSON in the page has them all.
MOST_ROWS = 250
T = TypeVar("T")


def page_bytes(profile: Profile) -> bytes:
    templates = templates_of("tilewright.analysis.profiling")
    templates.filters.update(by_limit=by_limit, limit_of=limit_of, label=_label, bytes=_bytes)
    templates.globals.update(CAUSES=CAUSES, LIMITS=LIMITS, MODEL=CYCLE_MODEL, charts=charts, words=wording)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    data = profile.to_json()
    ours = SavedRun.model_validate(data)
    pairs = paired_layers(ours, profile.compared) if profile.compared else []
    page = templates.get_template("page.html.jinja").render(
        profile=profile,
        data=data,
        source=source_name(profile.report.on),
        layers=_costliest(profile.layers, lambda layer: layer.cycles),
        stalls=_stalls(profile),
        ours=ours,
        pairs=_costliest(pairs, _longer),
        all_pairs=len(pairs),
    )
    return page.encode(errors="replace")


def _costliest(rows: Sequence[T], cycles: Callable[[T], int]) -> list[T]:
    """In their own order."""
    kept = sorted(range(len(rows)), key=lambda index: -cycles(rows[index]))[:MOST_ROWS]
    return [rows[index] for index in sorted(kept)]


def _longer(pair: LayerPair) -> int:
    return max(layer.cycles for layer in pair if layer)


def _stalls(profile: Profile) -> list[tuple[str, int]]:
    counters = profile.report.counters.items()
    stalls = [(name, n) for name, n in counters if name.endswith(("_stall", "_conflicts", "_contention"))]
    return sorted(stalls, key=lambda stall: -stall[1])


def _label(name: str) -> str:
    """Converters join the names of fused operators with `;`, and the end of a path says most."""
    first = name.partition(";")[0] or name
    return first if len(first) <= 44 else f"…{first[-43:]}"


def _bytes(count: int) -> str:
    for size, unit in ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")):
        if count >= size:
            return f"{count / size:,.1f}".removesuffix(".0") + f"\N{NO-BREAK SPACE}{unit}"
    return f"{count}\N{NO-BREAK SPACE}B"
