"""Finds the `LOWERINGS` and `REWRITES` of every module in `lowerings/` and `fusions/`."""

import importlib
import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType

from tilewright.compiler.frontends.groups.graph import Graph, Operator, Tensor
from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.node import Node, Target
from tilewright.isa.pto.ir import Value

Result = Value | Held


@dataclass(frozen=True)
class Lowering:
    """`lower` gives a result for each output that is not absent; a plain value is in the model's axis order.

    An operator with other `attributes` than these goes to the host. `infer` gives each output's shape and
    type, and is needed only by an operator that a file may hold and that the standard does not define.
    """

    lower: Callable[[Node], Result | Sequence[Result]]
    attributes: Sequence[str] = ()
    infer: Callable[[Operator, Sequence[Tensor | None]], Sequence[tuple[Sequence[int], str]]] | None = None


@dataclass(frozen=True)
class Rewrite:
    """Rewrites run once each, by rising `rank`, after constants are folded and before any lowering."""

    rank: int
    apply: Callable[[Graph, Target], Graph]


@cache
def lowerings() -> Mapping[str, Lowering]:
    found: dict[str, Lowering] = {}
    for module in _modules():
        for op, lowering in getattr(module, "LOWERINGS", {}).items():
            assert found.setdefault(op, lowering) is lowering, f"{op} has two lowerings"
    return found


@cache
def rewrites() -> Sequence[Rewrite]:
    found = [rewrite for module in _modules() for rewrite in getattr(module, "REWRITES", ())]
    return sorted(found, key=lambda rewrite: rewrite.rank)


def _modules() -> Iterator[ModuleType]:
    for package in ("lowerings", "fusions"):
        for module in pkgutil.iter_modules([str(Path(__file__).parent / package)]):
            yield importlib.import_module(f"{__package__}.{package}.{module.name}")
