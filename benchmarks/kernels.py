"""Kernels in loops, from the RTL's counters; and the code of large layers."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.tables import table
from tilewright import api

EXAMPLES = Path(__file__).parent.parent / "examples" / "pto"
#: The machine, the matrices' side, and the tiles'.
_PRODUCTS = ("g2", 256, 64), ("g2", 512, 128), ("g2", 512, 256), ("g3", 512, 128)


def looped_products() -> Iterator[str]:
    rows = []
    for arch, side, tile in _PRODUCTS:
        dims = dict.fromkeys("MNK", side) | dict.fromkeys(("BM", "BN", "BK"), tile)
        checked = api.verify(EXAMPLES / "blocked_gemm.pto", api.load_machine(arch), dims=dims, waveform=False)
        if not checked.match:
            raise SystemExit(f"blocked_gemm.pto: {checked.mismatch}")
        rows.append([f"`{arch}`", side, tile, checked.report.cycles, f"{checked.report.utilization:.1%}"])
    yield table(["`blocked_gemm.pto`", "M, N, K", "BM, BN, BK", "RTL cycles", "Utilisation"], rows)
    start = time.process_time()
    (kernel,) = api.compile(EXAMPLES / "gemm.pto", dims=dict.fromkeys("MNK", 4096)).steps
    yield (
        f"`gemm.pto` at 4096x4096x4096 compiles to {len(getattr(kernel, 'code', b'')):,} bytes of code, "
        f"in {time.process_time() - start:.1f} CPU seconds."
    )
