"""Tilewright: a hardware/software co-design kit for tile accelerators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tilewright import pto
    from tilewright.api import compile, generate, run, verify
    from tilewright.board.connection import connect
    from tilewright.board.errors import LinkError
    from tilewright.checking.report import CheckReport
    from tilewright.checking.run import check
    from tilewright.coverage.measuring import measure_coverage
    from tilewright.coverage.report import CoverageReport
    from tilewright.example_files import copy_examples
    from tilewright.exploration.report import ExplorationReport
    from tilewright.exploration.run import explore
    from tilewright.formal.prover import prove
    from tilewright.formal.report import ProofReport
    from tilewright.fpga.bitstream import build_bitstream
    from tilewright.fpga.board.description import load_board
    from tilewright.fpga.errors import FlowError
    from tilewright.fpga.programming import program_board
    from tilewright.fuzz.campaign import run_fuzz
    from tilewright.fuzz.report import FuzzReport
    from tilewright.isa.errors import InputError
    from tilewright.isa.loader import load_machine
    from tilewright.machines.comparison import SpecDiff, spec_diff
    from tilewright.model_stats.report import StatsReport
    from tilewright.model_stats.survey import stats
    from tilewright.mutation.events import mutate_events
    from tilewright.mutation.report import EventMutations, RtlMutations
    from tilewright.mutation.rtl import mutate_rtl
    from tilewright.profiling.layers import LayerProfile
    from tilewright.profiling.result import Profile
    from tilewright.profiling.run import profile
    from tilewright.quantization.quantizer import quantize
    from tilewright.quantization.report import QuantizationReport
    from tilewright.regress.report import RegressionReport
    from tilewright.regress.run import regression_tests, run_regression
    from tilewright.report import Report, Verification
    from tilewright.sources.pto_program import PtoProgram

__version__ = "0.1.0"
__all__ = [
    "CheckReport",
    "CoverageReport",
    "EventMutations",
    "ExplorationReport",
    "FlowError",
    "FuzzReport",
    "InputError",
    "LayerProfile",
    "LinkError",
    "Profile",
    "ProofReport",
    "PtoProgram",
    "QuantizationReport",
    "RegressionReport",
    "Report",
    "RtlMutations",
    "SpecDiff",
    "StatsReport",
    "Verification",
    "build_bitstream",
    "check",
    "compile",
    "connect",
    "copy_examples",
    "explore",
    "generate",
    "load_board",
    "load_machine",
    "measure_coverage",
    "mutate_events",
    "mutate_rtl",
    "profile",
    "program_board",
    "prove",
    "pto",
    "quantize",
    "regression_tests",
    "run",
    "run_fuzz",
    "run_regression",
    "spec_diff",
    "stats",
    "verify",
]

_HOMES = {
    "ExplorationReport": "exploration.report",
    "explore": "exploration.run",
    "LayerProfile": "profiling.layers",
    "Profile": "profiling.result",
    "profile": "profiling.run",
    "copy_examples": "example_files",
    "StatsReport": "model_stats.report",
    "stats": "model_stats.survey",
    "measure_coverage": "coverage.measuring",
    "CoverageReport": "coverage.report",
    "check": "checking.run",
    "CheckReport": "checking.report",
    "spec_diff": "machines.comparison",
    "SpecDiff": "machines.comparison",
    "connect": "board.connection",
    "LinkError": "board.errors",
    "build_bitstream": "fpga.bitstream",
    "load_board": "fpga.board.description",
    "FlowError": "fpga.errors",
    "program_board": "fpga.programming",
    "run_fuzz": "fuzz.campaign",
    "FuzzReport": "fuzz.report",
    "InputError": "isa.errors",
    "load_machine": "isa.loader",
    "mutate_events": "mutation.events",
    "mutate_rtl": "mutation.rtl",
    "EventMutations": "mutation.report",
    "RtlMutations": "mutation.report",
    "prove": "formal.prover",
    "ProofReport": "formal.report",
    "PtoProgram": "sources.pto_program",
    "quantize": "quantization.quantizer",
    "QuantizationReport": "quantization.report",
    "RegressionReport": "regress.report",
    "regression_tests": "regress.run",
    "run_regression": "regress.run",
    "Report": "report",
    "Verification": "report",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `tilewright --help` need not wait for NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'tilewright' has no attribute '{name}'")
    if name == "pto":
        return import_module("tilewright.pto")
    return getattr(import_module(f"tilewright.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
