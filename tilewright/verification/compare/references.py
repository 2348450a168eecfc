"""What each kind of source is held against, and how closely."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tilewright.isa.binary.program import Program
from tilewright.isa.dtypes import Array
from tilewright.isa.machine import Machine
from tilewright.runtime.backends import GoldenFirst
from tilewright.runtime.steps import Execution, execute
from tilewright.verification.compare.accuracy import Oracle, compare_within_tolerance
from tilewright.verification.compare.layers import ORACLE, Comparison, compare_layers

if TYPE_CHECKING:
    from tilewright.sources.pto_program import Variant


@dataclass(frozen=True)
class Reference:
    """`compare` takes the golden model's run, with its trace."""

    name: str
    compare: Callable[[Execution], Comparison]


def reference_for(
    machine: Machine,
    program: Program,
    inputs: Sequence[Array],
    source: "Path | Program | Variant",
    unfused: Callable[[], Program] | None = None,
    signature: str | None = None,
) -> Reference | None:
    """None for a binary or assembly."""

    def exactly(name: str, tensors: Mapping[int, Array]) -> Reference:
        return Reference(name, lambda golden: Comparison(*compare_layers(machine, program, golden, tensors)))

    def within_tolerance(oracle: Oracle, golden: Execution) -> Comparison:
        comparison = compare_within_tolerance(machine, program, golden, oracle)
        if comparison.mismatch is None or not oracle.quantized or unfused is None:
            return comparison
        # A look-up that a convolution took in may widen the one step by which their hidden tensor is off.
        other = unfused()
        run = execute(machine, other, inputs, GoldenFirst(machine, trace=True))
        return compare_within_tolerance(machine, program, golden, oracle, (other, run))

    if isinstance(source, Program):
        return None
    if not isinstance(source, Path):
        return exactly("PTO interpreter", source.reference(inputs))
    oracle: Oracle
    if source.suffix.lower() == ".onnx":
        from tilewright.verification.compare.onnx_oracle import OnnxOracle

        oracle = OnnxOracle(source, program.inputs, inputs)
    elif source.suffix.lower() != ".tflite":
        return None
    elif any(layer.narrowed for layer in program.layers):
        from tilewright.verification.compare.litert_oracle import LiteRtOracle

        oracle = LiteRtOracle(source, inputs, signature)
    else:
        from tilewright.verification.compare.litert_oracle import reference_tensors

        return exactly(ORACLE, reference_tensors(source, inputs, signature))
    return Reference(oracle.name, partial(within_tolerance, oracle))
