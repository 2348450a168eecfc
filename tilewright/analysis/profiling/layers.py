"""Each layer's and each kind of operator's part of a run."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilewright.analysis.profiling.causes import leading_cause, limit_of
from tilewright.analysis.profiling.recording import Recording
from tilewright.analysis.profiling.remedies import Change, remedies
from tilewright.analysis.profiling.traffic import written_bytes
from tilewright.analysis.profiling.what_if import Prediction
from tilewright.golden.machine.sequencer import Issued
from tilewright.isa.machine import Architecture


@dataclass(frozen=True)
class LayerProfile:
    """`causes` share out the cycle model's cycles for the layer, and `remedies` may lift the leading one.

    `prediction` is for the best of those that were tried. If it does not help, `alternative` is another
    change that does. The bytes are those of the layer's own instructions, whenever they ran.
    """

    index: int
    name: str
    op: str
    cycles: int
    macs: int
    on_host: bool
    load_bytes: int
    store_bytes: int
    causes: Mapping[str, int]
    remedies: Sequence[Change]
    prediction: Prediction | None = None
    alternative: Prediction | None = None

    @property
    def cause(self) -> str | None:
        return leading_cause(self.causes)

    @property
    def limit(self) -> str | None:
        return limit_of(self.causes)


@dataclass(frozen=True)
class OperatorShare:
    op: str
    layers: int
    cycles: int
    macs: int
    causes: Mapping[str, int]


def layer_profiles(arch: Architecture, recording: Recording) -> list[LayerProfile]:
    """Without predictions."""
    moved: Counter[tuple[int, str]] = Counter()
    for each in recording.activities:
        if each.issued.spec.unit in ("load", "store"):
            moved[each.layer, each.issued.spec.unit] += written_bytes(each.issued)
    causes, culprits = _share_out(recording)
    return [
        LayerProfile(
            index=index,
            name=layer.name,
            op=layer.op,
            cycles=layer.cycles or 0,
            macs=layer.macs,
            on_host=layer.on_host,
            load_bytes=moved[index, "load"],
            store_bytes=moved[index, "store"],
            causes=dict(causes[index].most_common()),
            remedies=remedies(arch, cause, culprits[index, cause][1])
            if (cause := leading_cause(causes[index]))
            else (),
        )
        for index, layer in enumerate(recording.report.layers)
    ]


def operator_shares(layers: Sequence[LayerProfile]) -> list[OperatorShare]:
    """The costliest first."""
    kinds: dict[str, list[LayerProfile]] = {}
    for layer in layers:
        kinds.setdefault(layer.op + " (host)" * layer.on_host, []).append(layer)
    shares = [
        OperatorShare(op, len(of), sum(n.cycles for n in of), sum(n.macs for n in of), total_causes(of))
        for op, of in kinds.items()
    ]
    return sorted(shares, key=lambda share: -share.cycles)


def total_causes(layers: Sequence[LayerProfile]) -> dict[str, int]:
    return dict(sum((Counter(layer.causes) for layer in layers), Counter[str]()).most_common())


def _share_out(
    recording: Recording,
) -> tuple[Mapping[int, Counter[str]], Mapping[tuple[int, str], tuple[int, Issued | None]]]:
    """Cuts the critical path at the layers' ends. Also gives each cause's costliest instruction."""
    windows = recording.modelled_windows
    ends = [window.end for window in windows]
    causes: dict[int, Counter[str]] = defaultdict(Counter)
    culprits: dict[tuple[int, str], tuple[int, Issued | None]] = {}
    for stretch in recording.path:
        for first, end, layer in windows[
            bisect_right(ends, stretch.first) : bisect_left(ends, stretch.end) + 1
        ]:
            for cause, cycles in stretch.within(first, end).items():
                causes[layer][cause] += cycles
                if cycles > culprits.get((layer, cause), (0, None))[0]:
                    culprits[layer, cause] = cycles, stretch.issued
    return causes, culprits
