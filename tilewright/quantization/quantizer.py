"""`quantize`: a float ONNX model to one in QDQ form."""

import logging
import math
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import onnx

from tilewright.compiler.frontends.onnx.evaluation import NEWEST_IR_VERSION, open_session, run_session
from tilewright.compiler.frontends.onnx.opsets import converted
from tilewright.compiler.frontends.onnx.reader import fed_inputs
from tilewright.compiler.refusals import Unrunnable
from tilewright.files import protecting_inputs, reserve, write_bytes
from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.errors import InputError
from tilewright.isa.resources import temporary_folder
from tilewright.quantization import measuring, ranges, weight_only
from tilewright.quantization.calibration import Calibration, samples_for
from tilewright.quantization.onnx_files import read_onnx, runtime_errors
from tilewright.quantization.placement import Range, place
from tilewright.quantization.report import Loss, QuantizationReport
from tilewright.quantization.writing import Writer, with_integer_edges
from tilewright.runtime.images import Preprocessing
from tilewright.runtime.samples import Sample

log = logging.getLogger(__name__)

#: The opsets that have scales by channel, and 16 bits and blocks.
_PER_CHANNEL_OPSET, _WIDE_OPSET = 13, 21
_QUANTIZED = """QuantizeLinear DequantizeLinear DynamicQuantizeLinear QLinearConv QLinearMatMul ConvInteger
    MatMulInteger MatMulNBits""".split()
#: Outputs are measured on at most so many samples, and the search for the worst layers takes fewer.
_MEASURED, _SEARCHED = 16, 4


@protecting_inputs()
def quantize(
    model: str | os.PathLike[str],
    calibration: Calibration | None,
    output: str | os.PathLike[str],
    *,
    method: str = "minmax",
    exclude: Sequence[str] = (),
    activations: str = "int8",
    weight_only: str | None = None,
    block_size: int | None = None,
    integer_io: bool = False,
    max_error: float | None = None,
    preprocessing: Preprocessing | None = None,
) -> QuantizationReport:
    """Writes `model` in integers to `output`, and reports the errors on the calibration data.

    `method` finds the ranges: `minmax`, `percentile` or `entropy`. `exclude` has names or types of layers to
    leave in floats, with wildcards. With `max_error`, the worst tensors get 16 bits until each channel of
    each output has at most that relative RMS error. `weight_only`, `int8` or `int4`, needs no `calibration`,
    and gives each `block_size` of a channel's weights a scale.
    """
    source, target = Path(model), Path(output)
    _check_options(calibration, method, activations, weight_only, block_size, integer_io, max_error)
    reserve(target)
    original = _read(source)
    samples = [] if calibration is None else samples_for(fed_inputs(original), calibration, preprocessing)
    if not samples and calibration is not None:
        raise InputError(f"{source} has no inputs to calibrate")
    with temporary_folder("quantize") as folder, runtime_errors(f"cannot quantise {source}"):
        if samples and _opset(original) < _PER_CHANNEL_OPSET:
            _name_last_axes(original, samples[0])
        original = _prepared(original, folder / "float.onnx", folds=not weight_only)
        job = _Job(source, original, samples, _excluded(original, exclude), folder / "result.onnx")
        if weight_only:
            result, report = job.weights(
                weight_only, 32 * (weight_only == "int4") if block_size is None else block_size
            )
        else:
            result, report = job.whole(method, activations == "int16", max_error, integer_io)
    write_bytes(target, result.SerializeToString())
    for loss in report.lost:
        log.warning("warning: %s", loss)
    return replace(report, output=target)


def _check_options(
    calibration: object,
    method: str,
    activations: str,
    weights: str | None,
    block: int | None,
    integer_io: bool,
    max_error: float | None,
) -> None:
    choices = [("--method", method, ranges.METHODS), ("--activations", activations, ("int8", "int16"))]
    for flag, given, known in [*choices, ("--weight-only", weights or "int8", tuple(weight_only.TYPES))]:
        if given not in known:
            raise InputError(f"{flag} takes {' or '.join(known)}, not {quote(given)}")
    if max_error is not None and not 0 < max_error < math.inf:
        raise InputError(f"--max-error takes a positive share, such as 0.05, not {max_error}")
    if block is not None and (not weights or block < 0):
        raise InputError(
            "--block-size is for --weight-only, and takes a positive size, or 0 for whole channels"
        )
    if weights and (method, activations, integer_io, max_error) != ("minmax", "int8", False, None):
        raise InputError("--weight-only leaves activations in floats, so it takes no options for them")
    if calibration is None and not weights:
        raise InputError("give samples of the inputs with --calibration; only --weight-only needs none")


@dataclass(frozen=True)
class _Job:
    source: Path
    model: onnx.ModelProto
    samples: Sequence[Sample]
    excluded: Collection[int]
    trial: Path

    def weights(self, kind: str, block: int) -> tuple[onnx.ModelProto, QuantizationReport]:
        self._need_wide_opset(kind == "int4" or bool(block))
        result, layers = weight_only.with_small_weights(self.model, kind, block, self.excluded)
        if not layers:
            raise InputError(f"{self.source} has no float32 matrix of weights to quantise")
        report = QuantizationReport(self.trial, len(self.samples), tuple(layers), ())
        if not self.samples:
            return result, report
        exact = measuring.reference(self.model, _spread(self.samples, _MEASURED))
        worst, advice = min(layers, key=lambda layer: layer.sqnr_db), "try int8, or a smaller --block-size"
        return result, self._judged(report, result, exact, measuring.LOST, lambda: worst.name, advice)

    def whole(
        self, method: str, all_wide: bool, max_error: float | None, integer_io: bool
    ) -> tuple[onnx.ModelProto, QuantizationReport]:
        self._need_wide_opset(all_wide or max_error is not None)
        log.info("Calibrating on %d sample(s)", len(self.samples))
        found, flags = ranges.extremes(self.model, self.samples)
        placement = place(self.model.graph, found, flags, self.excluded)
        own = self._checked(
            {
                name: found[name]
                for name in placement.scales.values()
                if name in found and name not in placement.masks
            }
        )
        own = own if method == "minmax" else ranges.trimmed(self.model, self.samples, own, method)
        wide = (
            set(placement.scales.values()) - set(placement.masks)
            if all_wide
            else placement.wide
            if self._has_wide_opset
            else set()
        )
        writer = Writer(self.model, placement, own, wide)

        def ranked() -> list[str]:
            harm = measuring.harm(self.model, writer, placement, _spread(self.samples, _SEARCHED))
            return sorted(
                [name for name in harm if name not in placement.masks], key=lambda name: -harm[name]
            )

        exact = measuring.reference(self.model, _spread(self.samples, _MEASURED), placement.masks)
        if max_error is not None:
            waiting, count = None, 1
            while waiting != [] and measuring.worst_error(exact, self._results(writer.model())) > max_error:
                waiting = waiting or [name for name in ranked() if name not in wide]
                wide, waiting, count = wide | set(waiting[:count]), waiting[count:], math.ceil(1.5 * count)
                writer = Writer(self.model, placement, own, wide)
        result, nodes = writer.model(), self.model.graph.node
        log.info("Measuring each layer's error")
        if not (
            layers := measuring.layer_errors(self.model, result, writer.sites, placement.masks, self.samples)
        ):
            raise InputError(f"{self.source} has no float32 layer to quantise")
        floats = tuple(f"{measuring.label(nodes[at])} ({nodes[at].op_type})" for at in placement.floats)
        report = QuantizationReport(self.trial, len(self.samples), layers, floats, wide=tuple(sorted(wide)))
        advice = "--exclude that layer, or give samples that are more like the real inputs"
        advice = (
            advice
            if max_error
            else f"try --max-error 0.05, --method percentile or --activations int16; or {advice}"
        )
        report = self._judged(
            report,
            result,
            exact,
            max_error or measuring.LOST,
            lambda: measuring.label(measuring.layer_of(self.model, ranked()[0])),
            advice,
        )
        if integer_io:
            with_integer_edges(result, writer.sites)
        return result, report

    def _checked(self, found: Mapping[str, Range]) -> Mapping[str, Range]:
        if wild := [name for name, ends in found.items() if not np.isfinite(ends).all()]:
            raise InputError(f"the float model's '{wild[0]}' is not finite on the calibration data")
        return found

    def _results(self, result: onnx.ModelProto) -> measuring.Results:
        onnx.save(result, self.trial)
        samples = _spread(self.samples, _MEASURED)
        return measuring.by_our_arithmetic(self.trial, samples) or measuring.by_runtime(result, samples)

    def _judged(
        self,
        report: QuantizationReport,
        result: onnx.ModelProto,
        exact: measuring.Results,
        limit: float,
        guilty: Callable[[], str],
        advice: str,
    ) -> QuantizationReport:
        log.info("Measuring the outputs")
        outputs = measuring.output_errors(exact, self._results(result))
        bad = [each for each in outputs if each.worst_channel > limit]
        layer = guilty() if bad else None
        lost = (Loss(each.name, each.lost_channels, each.worst_channel, layer, advice) for each in bad)
        return replace(report, outputs=outputs, lost=tuple(lost))

    @property
    def _has_wide_opset(self) -> bool:
        return _opset(self.model) >= _WIDE_OPSET

    def _need_wide_opset(self, needed: bool) -> None:
        if needed and not self._has_wide_opset:
            raise InputError(
                f"these options need opset {_WIDE_OPSET}, to which onnx cannot convert {self.source}"
            )


def _spread(samples: Sequence[Sample], most: int) -> Sequence[Sample]:
    return samples[:: math.ceil(len(samples) / most)]


def _excluded(model: onnx.ModelProto, patterns: Sequence[str]) -> set[int]:
    names = [(measuring.label(node), node.op_type, *node.output) for node in model.graph.node]
    found: set[int] = set()
    for pattern in patterns:
        own = {
            at for at, each in enumerate(names) if any(n == pattern or fnmatchcase(n, pattern) for n in each)
        }
        if not own:
            near = suggest(pattern, {name for each in names for name in each[:2]})
            raise InputError(f"--exclude: the model has no layer {quote(pattern)}; {near}")
        found |= own
    return found


def _read(path: Path) -> onnx.ModelProto:
    model = read_onnx(path)
    if node := next((node for node in model.graph.node if node.op_type in _QUANTIZED), None):
        raise InputError(f"{path} is quantised already: it has a {node.op_type}")
    return model


def _opset(model: onnx.ModelProto) -> int:
    return int(
        next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), _WIDE_OPSET)
    )


def _name_last_axes(model: onnx.ModelProto, sample: Sample) -> None:
    """onnx converts an old softmax by flattening its input, unless it knows that the axis is the last."""
    nodes = [node for node in model.graph.node if node.op_type == "Softmax"]
    names = [node.output[0] for node in nodes]
    results = run_session(open_session(ranges.exposing(model, names)), names, sample) if names else ()
    for node, result in zip(nodes, results, strict=True):
        if next((each.i for each in node.attribute), 1) == result.ndim - 1:
            node.ClearField("attribute")
            node.attribute.append(onnx.helper.make_attribute("axis", -1))


def _prepared(model: onnx.ModelProto, path: Path, *, folds: bool) -> onnx.ModelProto:
    """In a new enough opset. ONNX Runtime folds constants and batch norms, and joins spelt-out norms."""
    if model.ir_version >= 4:
        # A constant that is also an input could be overridden, so it would not fold.
        inputs = fed_inputs(model)
        model.graph.ClearField("input")
        model.graph.input.extend(inputs)
    with suppress(Unrunnable):
        model = converted(model, _WIDE_OPSET) if _opset(model) < _WIDE_OPSET else model
    model = converted(model, _PER_CHANNEL_OPSET) if _opset(model) < _PER_CHANNEL_OPSET else model
    if folds:
        model.ir_version = min(model.ir_version, NEWEST_IR_VERSION)
        open_session(model, str(path))
        model = onnx.load(path)
    domains = {"", *(node.domain for node in model.graph.node)}
    opsets, inputs = [opset for opset in model.opset_import if opset.domain in domains], fed_inputs(model)
    model.graph.ClearField("input")
    model.graph.input.extend(inputs)
    return onnx.helper.make_model(model.graph, opset_imports=opsets, ir_version=NEWEST_IR_VERSION)
