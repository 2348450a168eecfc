"""The files of what is measured: the regression's workloads, and the examples' GEMMs."""

import os
from pathlib import Path

from tilewright.isa.errors import InputError
from tilewright.verification.regress.workloads import NETWORKS, OPERATORS

_EXAMPLES = Path(__file__).parent.parent / "examples"
HAND_WRITTEN_GEMM = _EXAMPLES / "asm" / "gemm.s"
PTO_GEMM, PTO_GEMM_DIMS = _EXAMPLES / "pto" / "gemm.pto", {"M": 512, "K": 512, "N": 512}
#: The counterpart of `PTO_GEMM` on each generation.
HAND_WRITTEN_INT32_GEMMS = {
    "g1": _EXAMPLES / "asm" / "gemm_i32.s",
    "g2": _EXAMPLES / "asm" / "gemm_i32.s",
    "g3": _EXAMPLES / "asm" / "gemm_i32_cores.s",
}


def network_path(name: str) -> Path:
    if not os.environ.get("TILEWRIGHT_MODELS"):
        raise InputError("set TILEWRIGHT_MODELS to a folder with the MLPerf Tiny models; see the README")
    return Path(os.environ["TILEWRIGHT_MODELS"], f"{name}.tflite")


def workload_path(name: str, folder: Path) -> Path:
    """A network's own file, or an operator's, written into `folder`."""
    if name in NETWORKS:
        return network_path(name)
    path = folder / f"operator{list(OPERATORS).index(name)}.tflite"
    path.write_bytes(OPERATORS[name]())
    return path
