"""Spells the QOperator form out as the QDQ form, so that one set of rules serves both."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tilewright.compiler.frontends.groups.graph import Graph, Operator, Tensor
from tilewright.compiler.frontends.onnx import standard
from tilewright.compiler.frontends.onnx.axis_order import channels_last
from tilewright.compiler.frontends.onnx.qdq.editing import Sweep
from tilewright.compiler.frontends.onnx.qdq.encoding import BYTES, DEQUANTIZE, QUANTIZE
from tilewright.compiler.refusals import Malformed, Unrunnable

_INFERENCE_OPSET = 17
_WINDOW = ("auto_pad", "ceil_mode", "count_include_pad", "kernel_shape", "pads", "strides")


class Form(NamedTuple):
    """Positions among the inputs. Each of `operands` is followed by its scale and its zero point, and
    the scale at `result` by a zero point. No `operands` means all the inputs after those of the result.
    """

    op: str
    operands: tuple[int, ...]
    result: int
    attributes: tuple[str, ...] = ()
    bias: int | None = None


STANDARD = {"QLinearConv": Form("Conv", (0, 3), 6, bias=8), "QLinearMatMul": Form("MatMul", (0, 3), 6)}
MICROSOFT = {
    f"com.microsoft.{name}": form
    for name, form in {
        "QLinearAdd": Form("Add", (0, 3), 6),
        "QLinearMul": Form("Mul", (0, 3), 6),
        "QGemm": Form("Gemm", (0, 3), 7, ("alpha", "transA", "transB"), bias=6),
        "QLinearGlobalAveragePool": Form("GlobalAveragePool", (0,), 3, ("channels_last",)),
        "QLinearAveragePool": Form("AveragePool", (0,), 3, ("channels_last", *_WINDOW)),
        "QLinearConcat": Form("Concat", (), 0, ("axis",)),
        "QLinearSigmoid": Form("Sigmoid", (0,), 3),
        "QLinearLeakyRelu": Form("LeakyRelu", (0,), 3, ("alpha",)),
        "QLinearSoftmax": Form("Softmax", (0,), 3, ("axis", "opset")),
    }.items()
}


def infer(operator: Operator, inputs: Sequence[Tensor | None]) -> list[tuple[Sequence[int], str]]:
    """The result of one of ONNX Runtime's own operators."""
    form, given = MICROSOFT[operator.op], dict(enumerate(inputs))
    integers, floats = [], []
    for at in _operands(form, operator):
        x, scale, zero = (given.get(at + offset) for offset in range(3))
        if x is None or scale is None or x.dtype not in BYTES or scale.dtype != "f32":
            raise Malformed(f"input {at} must be int8 or uint8, and be followed by a float scale")
        if zero and zero.dtype != x.dtype:
            raise Malformed(f"input {at} and its zero point differ in type")
        integers.append(x)
        floats.append(Tensor(f"x{at}", tuple(x.shape[axis] for axis in _order(operator, x.rank)), "f32"))
    core = replace(_core(form, operator), inputs=tuple(x.name for x in floats), outputs=("y",))
    (result,) = standard.infer(core, floats, _INFERENCE_OPSET)
    scale, zero = given.get(form.result), given.get(form.result + 1)
    if result is None or (scale is None and form.op != "Gemm"):
        raise Malformed("its result has no shape or no scale")
    shape = [result.shape[axis] for axis in np.argsort(_order(operator, result.rank))]
    return [(shape, (zero or integers[0]).dtype if scale else "f32")]


def spell_out(graph: Graph) -> Graph:
    """The QuantizeLinear of a standard operator has that operator as its one part."""
    sweep = Sweep(graph)
    for operator in graph.operators:
        form = MICROSOFT.get(operator.op) or STANDARD.get(operator.op)
        if form and (operator.op in MICROSOFT or _has_constant_scales(graph, operator)):
            _spell_out(sweep, form, operator)
        else:
            sweep.add(operator)
    return sweep.finish()


def _has_constant_scales(graph: Graph, operator: Operator) -> bool:
    return all(
        graph.constant(name) is not None for at, name in enumerate(operator.inputs) if at not in (0, 3)
    )


def _operands(form: Form, operator: Operator) -> Sequence[int]:
    return form.operands or range(2, len(operator.inputs), 3)


def _order(operator: Operator, rank: int) -> list[int]:
    """The axes of an operand, in the order that the float operator wants."""
    return np.argsort(
        channels_last(rank) if operator.attributes.get("channels_last") else range(rank)
    ).tolist()


def _core(form: Form, operator: Operator) -> Operator:
    attributes = {k: v for k, v in operator.attributes.items() if k not in ("channels_last", "opset")}
    defaults = {"axis": -1} if form.op == "Softmax" else {}
    return Operator(form.op, (), (), defaults | attributes, operator.label)


def _spell_out(sweep: Sweep, form: Form, operator: Operator) -> None:
    names, tensors, label = (*operator.inputs, *[""] * 9), sweep.tensors, operator.label
    core, result = _core(form, operator), tensors[operator.outputs[0]]
    flattens = operator.attributes.get("opset", sweep.graph.opset) < 13
    is_last = form.op != "Softmax" or core.attributes["axis"] in (-1, result.rank - 1)
    if not is_last and flattens != (sweep.graph.opset < 13):
        raise Unrunnable(f"{operator}: its opset gives its axis another meaning than the model's does")

    def emit(op: str, inputs: Sequence[str], shape: Sequence[int], **attributes: object) -> str:
        name = sweep.tensor(f"{label}/{op}", shape, "f32")
        sweep.add(Operator(op, tuple(inputs), (name,), attributes, label))
        return name

    def transposed(name: str, order: Sequence[int]) -> str:
        shape = [tensors[name].shape[axis] for axis in order]
        return name if list(order) == sorted(order) else emit("Transpose", [name], shape, perm=tuple(order))

    inputs = []
    for at in _operands(form, operator):
        x, axis = tensors[names[at]], {}
        if tensors[names[at + 1]].elements > 1:
            by_row = form.op == "Conv" or core.attributes.get("transB")
            axis = {"axis": (0 if by_row else -1) if at else (1 if form.op == "Conv" else -2)}
        inputs.append(
            transposed(emit(DEQUANTIZE, names[at : at + 3], x.shape, **axis), _order(operator, x.rank))
        )
    if form.bias is not None and names[form.bias]:
        bias, first, second = (sweep.graph.constant(names[at]) for at in (form.bias, 1, 4))
        if bias is None or first is None or second is None:
            raise Unrunnable(f"{operator}: its bias and its scales must be constant")
        if bias.ndim and first.size * second.size not in (1, bias.shape[-1]):
            raise Malformed(f"{operator}: its bias and its scales differ in length")
        steps = first.astype(np.float64).reshape(-1) * second.reshape(-1) * core.attributes.get("alpha", 1)
        inputs.append(sweep.constant(f"{label}/bias", (bias * steps).astype(np.float32)))

    if result.dtype == "f32":
        return sweep.add(replace(core, inputs=tuple(inputs), outputs=(result.name,)))
    order = _order(operator, result.rank)
    y = emit(form.op, inputs, [result.shape[axis] for axis in order], **core.attributes)
    y = transposed(y, np.argsort(order).tolist())
    zero = names[form.result + 1] or sweep.constant(
        "zero", np.zeros((), "i1" if result.dtype == "i8" else "u1")
    )
    parts = (operator,) if operator.op in STANDARD else ()
    sweep.add(Operator(QUANTIZE, (y, names[form.result], zero), (result.name,), {}, label, parts))
