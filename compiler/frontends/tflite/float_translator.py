"""Lowers a float model: its inputs and outputs keep their types, and what lies between has 16 bits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tilewright.compiler.frontends.edits import Custom
from tilewright.compiler.frontends.tflite.fallback import lower_to_host
from tilewright.compiler.frontends.tflite.float_lowerings import FLOAT_LOWERINGS
from tilewright.compiler.frontends.tflite.float_node import FloatNode
from tilewright.compiler.frontends.tflite.float_weights import with_float_weights
from tilewright.compiler.frontends.tflite.fusions import fused_operators
from tilewright.compiler.frontends.tflite.lowerings import LOWERINGS
from tilewright.compiler.frontends.tflite.masks import masked_tensors
from tilewright.compiler.frontends.tflite.model import Model, Operator
from tilewright.compiler.frontends.tflite.node import Node
from tilewright.compiler.frontends.tflite.translator import Translator
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.refusals import NotExact, supported
from tilewright.isa.binary.program import Layer
from tilewright.isa.dtypes import FLOATS
from tilewright.isa.pto.ir import Value

_SQUARING = ("SQUARE", "SQUARED_DIFFERENCE", "POW")
_FOLLOWING_SQUARES = ("MEAN", "SUM", "ADD", "MUL", "DIV", "MAXIMUM", "RESHAPE")


class FloatTranslator(Translator):
    def __init__(
        self, model: Model, emitter: Emitter, allow_host: bool, ops: Mapping[str, Custom], dtype: str
    ) -> None:
        self._emitter, self._dtype = emitter, dtype
        super().__init__(model, emitter, allow_host, ops)

    def _open(self, model: Model) -> None:
        super()._open(with_float_weights(model))
        self._keeping_type = {*model.outputs, *masked_tensors(model)}
        self._squares: set[int] = set()
        self._fused |= fused_operators(self._model) if self._emitter.options.fusion else {}

    def _layer(self, position: int, operator: Operator) -> Layer:
        return replace(super()._layer(position, operator), narrowed=self._dtype)

    def _apply_lowering(self, plain: Node) -> Sequence[Value]:
        node, name = self._float_node(plain), plain.operator.name
        on_floats = any(tensor and tensor.dtype in FLOATS for tensor in (*node.inputs, *node.outputs))
        try:
            if on_floats and name in FLOAT_LOWERINGS:
                lowered = FLOAT_LOWERINGS[name](node)
            else:
                supported(name in LOWERINGS, "the accelerator has no such operator")
                lowered = LOWERINGS[name](node)
        finally:
            plain.shapes, plain.macs = node.shapes, node.macs
        values = [lowered] if isinstance(lowered, Value) else list(lowered)
        for at, (index, tensor) in enumerate(zip(node.operator.outputs, node.outputs, strict=True)):
            if values[at].dtype == tensor.dtype or not {values[at].dtype, tensor.dtype} <= set(FLOATS):
                continue
            if index in self._keeping_type or self._emitter.data(values[at]) is not None:
                values[at] = node.cast(values[at], tensor.dtype, f"'{tensor.name}'")
            else:
                self._emitter.note(
                    "cast", f"'{tensor.name}' is stored as {values[at].dtype}, not {tensor.dtype}"
                )
        return values

    def _lower_to_host(self, plain: Node, reason: NotExact) -> Sequence[Value]:
        """LiteRT wants the types that the file declares."""
        node, notes = self._float_node(plain), self._emitter.notes
        for abandoned in [note for note in notes if note.op == self._emitter.subject]:
            del notes[abandoned]
        node.values = [
            node.cast(value, tensor.dtype, f"'{tensor.name}'") if tensor and value else value
            for tensor, value in zip(node.inputs, node.values, strict=True)
        ]
        results = lower_to_host(node, reason)
        if any(self._emitter.data(result) is None for result in results):
            self._emitter.note("lowering", f"host, as {reason}")
        return results

    def _float_node(self, node: Node) -> FloatNode:
        known = all(tensor is None or tensor.data is not None for tensor in node.inputs)
        declared = node.outputs[0].dtype
        wide = known or node.operator.outputs[0] in self._keeping_type or self._is_about_squares(node)
        return FloatNode(
            node.operator,
            inputs=node.inputs,
            values=node.values,
            outputs=node.outputs,
            call=node.call,
            intermediates=node.intermediates,
            shapes=node.shapes,
            builder=self._emitter,
            dtype=self._dtype,
            result=declared if wide and declared in FLOATS else self._dtype,
        )

    def _is_about_squares(self, node: Node) -> bool:
        """fp16 holds no square beyond 255², so a variance stays in f32 until it meets another tensor."""
        operator = node.operator
        computed = {at for at, x in zip(operator.inputs, node.inputs, strict=True) if x and x.data is None}
        squares = operator.name in _SQUARING or (operator.name == "MUL" and len(set(operator.inputs)) == 1)
        if squares or (operator.name in _FOLLOWING_SQUARES and computed <= self._squares):
            self._squares.update(operator.outputs)
        return operator.outputs[0] in self._squares
