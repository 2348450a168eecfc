"""Replaces the groups of a float model that are lowered as one operator."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tilewright.compiler.frontends.groups import graph as g
from tilewright.compiler.frontends.groups.attention import find_attention
from tilewright.compiler.frontends.groups.layer_norm import find_layer_norm
from tilewright.compiler.frontends.groups.matching import Match, best_match
from tilewright.compiler.frontends.tflite.model import ABSENT, Model, Operator

ATTENTION, LAYER_NORM = "Attention", "LayerNorm"
_FINDERS = {"Softmax": find_attention, "Sqrt": find_layer_norm}
_BINARY = {"ADD": "Add", "SUB": "Sub", "MUL": "Mul", "DIV": "Div", "POW": "Pow"}
_HELD = ("f32", "f16", "bool")
_OPSET = 18


def fused_operators(model: Model) -> dict[int, Operator | None]:
    """By position. A group stands in the place of its last operator, and None in those of the others."""
    view, fused = _View(model), dict[int, Operator | None]()
    for anchor in view.graph.operators:
        match = best_match(view.graph, anchor, _FINDERS[anchor.op]) if anchor.op in _FINDERS else None
        if match and (operator := view.operator_of(match)):
            positions = sorted({int(part.name) for part in match.parts})
            if fused.keys().isdisjoint(positions):
                names = ", ".join(model.operators[at].name for at in positions)
                fused |= dict.fromkeys(positions)
                fused[positions[-1]] = replace(operator, options={**operator.options, "parts": names})
    return fused


class _View:
    """The model in ONNX's operators, as far as a group may hold them. Each is named by its position."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._tensors = {
            str(index): g.Tensor(str(index), one.shape, one.dtype, None if one.encoding else one.data)
            for index, one in enumerate(model.tensors)
        }
        #: The tensors that stand for the transpose of one of the model's.
        self._turned: dict[str, str] = {}
        operators = [
            replace(one, name=str(position))
            for position, operator in enumerate(model.operators)
            for one in list(self._spelt(operator))
            or [g.Operator("", _names(operator.inputs), _names(operator.outputs))]
        ]
        self.graph = g.Graph(
            self._tensors, tuple(operators), _names(model.inputs), _names(model.outputs), _OPSET
        )

    def _spelt(self, operator: Operator) -> Iterator[g.Operator]:
        name, option, inputs, outputs = (
            operator.name,
            operator.options.get,
            _names(operator.inputs),
            _names(operator.outputs),
        )
        if len(outputs) != 1 or not all(inputs) or option("fused_activation_function"):
            return
        form, result = (name, len(inputs)), self._tensors[outputs[0]]
        if any(self._model.tensors[at].dynamic_axes[-1:] not in ((), (0,)) for at in operator.outputs):
            return
        if name in _BINARY and len(inputs) == 2:
            yield g.Operator(_BINARY[name], inputs, outputs)
        elif form == ("SQUARE", 1):
            yield g.Operator("Mul", inputs * 2, outputs)
        elif form == ("SQRT", 1):
            yield g.Operator("Sqrt", inputs, outputs)
        elif form == ("MEAN", 2) and self._tensors[inputs[1]].dtype == "i32":
            yield g.Operator("ReduceMean", inputs, outputs, {"keepdims": bool(option("keep_dims"))})
        elif form in (("SELECT", 3), ("SELECT_V2", 3)) and (
            name != "SELECT" or self._tensors[inputs[0]].rank != 1
        ):
            yield g.Operator("Where", inputs, outputs)
        elif form == ("SQUARED_DIFFERENCE", 2):
            yield g.Operator("Sub", inputs, inner := self._new(result))
            yield g.Operator("Mul", inner * 2, outputs)
        elif form == ("RSQRT", 1):
            yield g.Operator("Sqrt", inputs, inner := self._new(result))
            yield g.Operator("Reciprocal", inner, outputs)
        elif form == ("SOFTMAX", 1):
            beta = self._new(g.Tensor("", (), "f32", np.array(option("beta", 0.0), np.float32)))
            yield g.Operator("Mul", inputs + beta, inner := self._new(result))
            yield g.Operator("Softmax", inner, outputs)
        elif form == ("BATCH_MATMUL", 2) and not option("adj_x"):
            if option("adj_y"):
                y = self._tensors[inputs[1]]
                turned = self._new(replace(y, shape=(*y.shape[:-2], *y.shape[:-3:-1]), data=None))
                self._turned[turned[0]] = y.name
                # It stays outside the group, but shows that `y` has a reader.
                yield g.Operator("Transpose", inputs[1:], turned)
                inputs = inputs[:1] + turned
            yield g.Operator("MatMul", inputs, outputs)

    def _new(self, like: g.Tensor) -> tuple[str]:
        name = f"inner{len(self._tensors)}"
        self._tensors[name] = replace(like, name=name)
        return (name,)

    def operator_of(self, match: Match) -> Operator | None:
        """None if the group begins or ends within an operator, or has a form that is not lowered."""
        given = [str(name) for name in match.inputs]
        names = [self._turned.get(name, name) for name in (*given, match.parts[-1].outputs[0])]
        own = {part.name for part in match.parts}
        whole = [one for one in self.graph.operators if one.name in own and one.op != "Transpose"]
        if not all(name.isdigit() for name in names if name) or not set(whole) <= set(match.parts):
            return None
        tensors = [self._model.tensors[int(name)] for name in names if name]
        if any(0 in one.shape or one.variable or one.encoding or one.dtype not in _HELD for one in tensors):
            return None
        options, rank = dict(match.attributes), self._tensors[names[0]].rank
        if "axes" in options and options["axes"] != tuple(range(rank - len(options["axes"]), rank)):
            return None
        options["turned"] = [name in self._turned for name in given]
        *inputs, output = (int(name) if name else ABSENT for name in names)
        return Operator(match.op.removeprefix("tw."), tuple(inputs), (output,), options)


def _names(indices: Sequence[int]) -> tuple[str, ...]:
    return tuple("" if index == ABSENT else str(index) for index in indices)
