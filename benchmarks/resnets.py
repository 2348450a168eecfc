"""ResNets in int8 on the RTL of `g2`: `python -m benchmarks.resnets [MODEL...]`. Each takes minutes."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.tables import table
from examples import resnet
from tilewright import api

MODELS = ("timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k")


def resnets(folder: Path, models: Sequence[str] = MODELS) -> Iterator[str]:
    """A count is worth printing only if the result is right."""
    images, rows = resnet.synthetic_images(), []
    for model in models:
        path, _ = resnet.build(model, images, folder)
        verification = api.verify(path, inputs=images[:1], waveform=False)
        report = verification.report
        if not verification.match or report.fault:
            raise SystemExit(f"{model}: {verification.mismatch or report.fault}")
        rows.append(
            [model, report.macs, report.cycles, f"{report.utilization:.1%}", ", ".join(report.host_ops)]
        )
    yield table(["Model, int8, 224x224", "MACs", "`g2`, RTL cycles", "Utilisation", "On the host"], rows)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        print(*resnets(Path(temporary), sys.argv[1:] or MODELS), sep="\n")
