"""Replaces each `STABLEHLO_COMPOSITE` with the graph that it names, and gives control flow its graphs."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tilewright.compiler.frontends.tflite.model import ABSENT, Model, Operator, Tensor
from tilewright.compiler.frontends.tflite.schema import GRAPH_OPTIONS
from tilewright.compiler.refusals import Malformed, require

MAX_DEPTH = 32
MAX_INLINED = 200_000
_PREFIX_LENGTH = 80


def without_composites(index: int, graph_at: Callable[[int], Model]) -> Model:
    """The graph `index` of a file. Its tensors keep their indices, and those of decompositions follow."""
    return _expanded((index,), graph_at, [0])


def _expanded(callers: tuple[int, ...], graph_at: Callable[[int], Model], parts: list[int]) -> Model:
    graph = graph_at(callers[-1])
    inliner = _Inliner(graph, graph_at, parts)
    own = {at: at for at in range(len(graph.tensors))}
    inliner.add_operators(graph, own, callers)
    _placed((*graph.inputs, *graph.outputs), own)
    return replace(graph, tensors=tuple(inliner.tensors), operators=tuple(inliner.operators))


class _Inliner:
    def __init__(self, graph: Model, graph_at: Callable[[int], Model], parts: list[int]) -> None:
        self.tensors = list(graph.tensors)
        self.operators: list[Operator] = []
        self._graph_at = graph_at
        self._constants: dict[Tensor, int] = {}
        #: Its one entry counts for all graphs of the file.
        self._parts = parts

    def add_operators(self, graph: Model, places: dict[int, int], callers: tuple[int, ...]) -> None:
        """`places` has the index in `tensors` of each of the graph's own."""
        for operator in graph.operators:
            placed = replace(
                operator,
                inputs=_placed(operator.inputs, places),
                outputs=_placed(operator.outputs, places),
                intermediates=_placed(operator.intermediates, places),
                graphs=tuple(
                    self._graph(operator, key, callers) for key in GRAPH_OPTIONS.get(operator.name, ())
                ),
            )
            if operator.name == "STABLEHLO_COMPOSITE":
                self._inline(placed, callers)
            else:
                self.operators.append(placed)

    def _graph(self, operator: Operator, option: str, callers: tuple[int, ...]) -> Model:
        index = operator.options.get(option, 0)
        self._entered(index, callers, f"the {operator.name} with the graph {index}", "graphs")
        return _expanded((*callers, index), self._graph_at, self._parts)

    def _entered(self, index: int, callers: tuple[int, ...], subject: str, kind: str) -> Model:
        require(index not in callers, f"{subject} contains itself")
        require(len(callers) <= MAX_DEPTH, f"its {kind} are nested more than {MAX_DEPTH} deep")
        body = self._graph_at(index)
        self._parts[0] += len(body.tensors) + sum(1 + len(op.inputs + op.outputs) for op in body.operators)
        require(self._parts[0] <= MAX_INLINED, f"its {kind} expand to over {MAX_INLINED:,} parts")
        return body

    def _inline(self, call: Operator, callers: tuple[int, ...]) -> None:
        require("decomposition_subgraph_index" in call.options, "a composite names no decomposition")
        index = call.options["decomposition_subgraph_index"]
        subject = f"the composite with the decomposition {index}"
        body = self._entered(index, callers, subject, "composites")
        self._check_call(call, body, subject)

        prefix = self.tensors[call.outputs[0]].name[-_PREFIX_LENGTH:]
        # LiteRT gives a decomposition its operands' shapes, whichever the file declares for it.
        reshaped = any(
            _layout(self.tensors[outer]) != _layout(body.tensors[inner])
            for outer, inner in zip(call.inputs, body.inputs, strict=True)
        )

        def add(tensor: Tensor) -> int:
            if tensor.data is not None:
                if tensor not in self._constants:
                    self._constants[tensor] = self._append(tensor)
                return self._constants[tensor]
            axes = tuple(range(len(tensor.shape))) if reshaped else tensor.dynamic_axes
            return self._append(replace(tensor, name=f"{prefix}/{tensor.name}", dynamic_axes=axes))

        places = {}
        for outer, inner in zip(call.inputs, body.inputs, strict=True):
            same = _encoding(self.tensors[outer]) == _encoding(body.tensors[inner])
            places[inner] = outer if same else self._copy(outer, add(body.tensors[inner]))
        computed = {at for operator in body.operators for at in operator.outputs}
        for outer, inner in zip(call.outputs, body.outputs, strict=True):
            if inner in computed and _encoding(self.tensors[outer]) == _encoding(body.tensors[inner]):
                places.setdefault(inner, outer)
        places |= {at: add(tensor) for at, tensor in enumerate(body.tensors) if at not in places}
        self.add_operators(body, places, (*callers, index))
        for outer, inner in zip(call.outputs, body.outputs, strict=True):
            if places[inner] != outer:
                self._copy(places[inner], outer)

    def _check_call(self, call: Operator, body: Model, subject: str) -> None:
        require(call.outputs, f"{subject} has no outputs")
        for role, outers, inners in (
            ("inputs", call.inputs, body.inputs),
            ("outputs", call.outputs, body.outputs),
        ):
            known = ABSENT not in outers and all(0 <= at < len(body.tensors) for at in inners)
            require(known, f"{subject} lacks one of its {role}")
            given = [self.tensors[at].dtype for at in outers]
            wanted = [body.tensors[at].dtype for at in inners]
            require(
                given == wanted,
                f"{subject} has the {role} ({', '.join(given)}), but that graph has ({', '.join(wanted)})",
            )

    def _append(self, tensor: Tensor) -> int:
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def _copy(self, source: int, target: int) -> int:
        """The same elements under another name, and perhaps another scale."""
        tensor = self.tensors[source]
        shape = np.array(tensor.shape, np.int32)
        shape[list(tensor.dynamic_axes[:1])] = -1
        sizes = self._append(Tensor("", shape.shape, "i32", data=shape))
        self.operators.append(Operator("RESHAPE", (source, sizes), (target,)))
        return target


def _placed(indices: tuple[int, ...], places: dict[int, int]) -> tuple[int, ...]:
    try:
        return tuple(at if at == ABSENT else places[at] for at in indices)
    except KeyError as error:
        raise Malformed(f"it names tensor {error.args[0]} of {len(places)}") from None


def _layout(tensor: Tensor) -> object:
    return tensor.shape, tensor.dynamic_axes


def _encoding(tensor: Tensor) -> object:
    return tensor.scales, tensor.zeros
