"""One function for a whole compiled program, with its host steps between the kernels."""

from collections.abc import Iterable, Iterator, Mapping

from tilewright.compiler.export.expressions import contents, type_syntax
from tilewright.compiler.export.statements import Statements
from tilewright.compiler.export.writer import Writer
from tilewright.compiler.pipeline import Compilation
from tilewright.compiler.tensor.partition import partition
from tilewright.isa.dtypes import dtype_name
from tilewright.isa.pto import syntax as s
from tilewright.isa.pto.ir import Function, Op, Type, Value, labelled
from tilewright.isa.pto.operations import DECLARE


def tensor_module(function: Function, name: str = "main") -> s.Module:
    return _module(function, name, _with_layers(function, function.ops, None))


def tile_module(compilation: Compilation, name: str = "main") -> s.Module:
    function = compilation.tensor
    return _module(function, name, _with_layers(function, _tile_ops(compilation), (DECLARE, "host")))


def _tile_ops(compilation: Compilation) -> Iterator[Op]:
    kernels, stages = iter(compilation.tile), iter(compilation.stages)
    for part in partition(compilation.tensor):
        for op in [part] if isinstance(part, Op) else next(kernels).ops:
            opens_stage = op.name == DECLARE and "core" not in op.attributes
            # Only the stage knows that its tensor starts out in an input's bytes.
            over = next(stages).ops[0].operands.get("over") if opens_stage else None
            yield Op("variable", op.results, {"over": over}, layer=op.layer) if over else op


def _with_layers(function: Function, ops: Iterable[Op], openers: tuple[str, ...] | None) -> Iterator[Op]:
    """Puts in each `layer` statement. Fused layers take turns, so only `openers` may start one."""
    reached, depth = -1, 0
    for op in ops:
        if not depth and reached < op.layer < len(function.layers) and (not openers or op.name in openers):
            reached, layer = op.layer, function.layers[op.layer]
            yield Op("layer", (), attributes={"name": layer.name, "op": layer.op, "macs": layer.macs})
        depth += (op.name in ("loop", "if")) - (op.name in ("end_loop", "end_if"))
        yield op


def _module(function: Function, name: str, ops: Iterable[Op]) -> s.Module:
    writer, parameters = Writer(), []
    for value, given in zip(function.inputs, labelled(function.inputs, function.input_labels), strict=True):
        defined, kind = writer.define(value.name), type_syntax("tensor", value.dtype, value.shape)
        parameters.append(s.Parameter(defined, kind, label=_label(given.label, defined)))
        writer.dtypes[value.name] = value.dtype
    for constant, data in function.constants.items():
        value = Value(constant, Type(data.shape, dtype_name(data.dtype)))
        writer.operation("constant", [value], {}, contents(data))
    _align(writer, function.inputs, function.alignments)
    statements = Statements(writer)
    for op in ops:
        statements.write(op)
        _align(writer, op.results, function.alignments)
    outputs = [
        s.Operand(writer.name(output.name), _label(output.label, writer.name(output.name)))
        for output in labelled(function.outputs, function.output_labels)
    ]
    writer.add(s.Operation("return", operands=tuple(outputs)))
    return s.Module(name, tuple(parameters), writer.finish())


def _label(label: str, name: s.Name) -> str | None:
    return label if label not in ("", name.text) else None


def _align(writer: Writer, values: Iterable[Value], alignments: Mapping[str, int]) -> None:
    for value in values:
        if value.name in alignments:
            writer.operation("hint", (), {"of": value}, {"align": alignments[value.name]})
