"""Changes a graph in one sweep, as replacing operators one by one takes quadratic time."""

from collections.abc import Sequence
from dataclasses import replace

from tilewright.compiler.frontends.groups.graph import Graph, Operator, Tensor
from tilewright.compiler.frontends.onnx.types import tensor_of
from tilewright.isa.dtypes import Array


class Sweep:
    """`graph` keeps the old operators, and sees new tensors. `makers` has the new producer of each tensor."""

    def __init__(self, graph: Graph) -> None:
        self.tensors = dict(graph.tensors)
        self.graph = replace(graph, tensors=self.tensors)
        self.makers: dict[str, Operator] = {}

    def tensor(self, hint: str, shape: Sequence[int], dtype: str) -> str:
        name = self.graph.fresh_name(hint)
        self.tensors[name] = Tensor(name, tuple(shape), dtype)
        return name

    def constant(self, hint: str, data: Array) -> str:
        name = self.graph.fresh_name(hint)
        self.tensors[name] = tensor_of(name, data)
        return name

    def add(self, operator: Operator) -> None:
        """A tensor keeps the first producer that it gets."""
        for name in filter(None, operator.outputs):
            self.makers.setdefault(name, operator)

    def finish(self) -> Graph:
        return replace(self.graph, operators=tuple(dict.fromkeys(self.makers.values()))).pruned()
