"""The command `quantize`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import tilewright
from tilewright.cli import options as o
from tilewright.cli.output import NAME_WIDTH, emit, emit_json, printable, short_name


def quantize(
    model: Annotated[Path, Argument(metavar="F.onnx", help="A float model.")],
    calibration: Annotated[
        Path,
        Option("--calibration", metavar="F.npz", help="An array for each input, with samples along axis 0."),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="F.onnx", help="The int8 model to write.")],
    as_json: o.Json = False,
) -> None:
    """Quantises a float ONNX model to int8."""
    report = tilewright.quantize(model, calibration, output)
    if as_json:
        return emit_json(report.to_json())
    lines = [f"{'Layer':<{NAME_WIDTH}} {'Op':<18}{'Step':>9}{'Max error':>10}{'SQNR':>9}"]
    lines += [
        f"{short_name(layer.name):<{NAME_WIDTH}} {layer.op:<18}{layer.scale:>9.3g}{layer.max_error:>10.3g}"
        f"{layer.sqnr_db:>6.1f} dB"
        for layer in report.layers
    ]
    if report.float_ops:
        lines.append(f"Still float: {', '.join(report.float_ops)}")
    lines.append(f"Wrote {report.output}, calibrated on {report.samples} sample(s).")
    emit(printable("\n".join(lines)))
