"""The range of each float tensor of a model, over the calibration samples."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout

import numpy as np
import onnx

from tilewright.compiler.frontends.onnx.evaluation import open_session, run_session
from tilewright.compiler.frontends.onnx.masks import MASK_LIMIT
from tilewright.isa.dtypes import Array
from tilewright.quantization.placement import Range
from tilewright.runtime.samples import Sample
from tilewright.sim.progress import Progress

METHODS = "minmax", "percentile", "entropy"
_BINS, _LEVELS, _PERCENTILE = 2048, 128, 99.99


def exposing(model: onnx.ModelProto, names: Sequence[str]) -> onnx.ModelProto:
    """A copy that also gives those tensors."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    known = {value.name for value in copy.graph.output}
    copy.graph.output.extend(
        onnx.ValueInfoProto(name=name) for name in dict.fromkeys(names) if name not in known
    )
    return copy


def _tensors(model: onnx.ModelProto, samples: Sequence[Sample]) -> Iterator[dict[str, Array]]:
    names = [name for node in model.graph.node for name in node.output if name]
    session, done = open_session(exposing(model, names)), 0
    progress = Progress("calibrating", lambda: f"{done} of {len(samples)} samples")
    for sample in samples:
        found = {**sample, **dict(zip(names, run_session(session, names, sample), strict=True))}
        yield {name: x for name, x in found.items() if isinstance(x, np.ndarray) and x.dtype == np.float32}
        done += 1
        progress.tick()


def extremes(model: onnx.ModelProto, samples: Sequence[Sample]) -> tuple[dict[str, Range], set[str]]:
    """Each includes zero, and a NaN stays. Then the tensors that hold only zeros and a mask's values."""
    found, others = dict[str, Range](), set[str]()
    for tensors in _tensors(model, samples):
        for name, x in tensors.items():
            low, high = found.get(name, (0.0, 0.0))
            found[name] = float(x.min(initial=low)), float(x.max(initial=high))
            if name not in others and x[x > -MASK_LIMIT].any():
                others.add(name)
    return found, found.keys() - others


def trimmed(
    model: onnx.ModelProto, samples: Sequence[Sample], ranges: Mapping[str, Range], method: str
) -> dict[str, Range]:
    """Those ranges without their outliers, by ONNX Runtime's histograms."""
    from onnxruntime.quantization.calibrate import HistogramCollector

    collector = HistogramCollector(method, False, _BINS, _LEVELS, _PERCENTILE, "same")
    live = {name: ends for name, ends in ranges.items() if any(ends)}
    with redirect_stdout(io.StringIO()):
        # The extremes come first, so that no histogram has to grow.
        collector.collect({name: np.array(ends, np.float32) for name, ends in live.items()})
        for tensors in _tensors(model, samples):
            collector.collect({name: tensors[name] for name in live})
        found = collector.compute_collection_result() if live else {}
    return {**ranges, **{name: (min(float(f[0]), 0), max(float(f[1]), 0)) for name, f in found.items()}}
