"""Compiles a verified PTO program, and reports what became of it."""

from collections.abc import Iterator
from dataclasses import replace

from tilewright.compiler.machine.registers import loop_heights
from tilewright.compiler.notes import Note
from tilewright.compiler.options import Options
from tilewright.compiler.pipeline import Compilation, compile_function
from tilewright.compiler.pto.fusion_notes import fusion_notes
from tilewright.compiler.pto.lowering import Lowered, lower_program
from tilewright.compiler.pto.rule import copying
from tilewright.isa.machine import Machine
from tilewright.isa.program import Kernel, Origin, Program
from tilewright.isa.pto.operations import MOVES
from tilewright.isa.pto.syntax import NOWHERE
from tilewright.isa.pto.typed import Checked, walk


def compile_program(
    program: Checked, machine: Machine, options: Options | None = None, *, allow_host: bool = True
) -> Compilation:
    options = options or Options()
    lowered = lower_program(program, machine, options, allow_host=allow_host)
    compilation = compile_function(lowered.function, machine, options)
    notes = [*lowered.notes, *_loops(compilation, machine), *_added_copies(program, lowered, compilation)]
    notes += [*compilation.notes, *fusion_notes(program, compilation.stages)]
    # The kernels see `raw` and `pred` as plain bytes, but their callers should not.
    inputs = tuple(
        replace(info, dtype=port.value.type.dtype)
        for info, port in zip(compilation.program.inputs, program.inputs, strict=True)
    )
    return replace(
        compilation,
        program=replace(without_variables(compilation), inputs=inputs),
        notes=tuple(sorted(dict.fromkeys(notes), key=lambda note: note.line)),
    )


def _loops(compilation: Compilation, machine: Machine) -> Iterator[Note]:
    heights = loop_heights(compilation.tensor)
    for op in (op for op in compilation.tensor.ops if op.name == "loop"):
        moving = op.attributes["moving"]
        count = "a run-time count of" if op.operands or moving.steps else f"{moving.constant:,}"
        kind = "branch" if heights[op.attributes["counter"]] > machine.limits.loop_depth else "hardware"
        yield Note("loop", (op.at or NOWHERE).line, "loop", f"{kind}, {count} iterations")


def _added_copies(program: Checked, lowered: Lowered, compilation: Compilation) -> Iterator[Note]:
    """An operation that is a copy may have one for each operand; any other is the compiler's."""
    sources = {op.at: op for op in walk(program.ops)}
    allowed: dict[object, int] = {}
    for op in (op for op in walk(program.ops) if op.name in copying()):
        allowed[op.at] = allowed.get(op.at, 0) + max(len(op.operands.keys() - {"into"}), 1)
    copies = [stage.ops[0] for stage in compilation.stages if stage.ops[0].name in (*MOVES, "read", "write")]
    for copy in reversed(copies):
        allowed[copy.at] = allowed.get(copy.at, 0) - 1
        if allowed[copy.at] >= 0:
            continue
        at, moved = copy.at or NOWHERE, copy.results[0] if copy.results else copy.operands["x"]
        subject = sources[at].name if at in sources else "an input or output"
        for value in (*copy.operands.values(), *copy.results):
            if hint := lowered.zero_copy.get(value.name):
                problem = f"%{hint.operands['of'].written} must be copied for {subject} on line {at.line}"
                raise hint.at.error(
                    problem, "drop `zero_copy`, or give the value the layout that is needed there"
                )
        yield Note(
            "copy", at.line, subject, f"{moved.type.bytes:,} bytes, as {moved.dtype}{list(moved.shape)}"
        )


def without_variables(compilation: Compilation) -> Program:
    """No probe follows a tensor that changes, so `verify` sees one only if it leaves its kernel."""
    program = compilation.program
    stores = [op for tiles in compilation.tile for op in tiles.ops if op.name == "TSTORE"]
    changing = {op.operands["tensor"].name for op in stores if op.holds is None}
    hidden = changing - {value.name for tiles in compilation.tile for value in tiles.outputs}

    def unprobed(origin: Origin) -> Origin:
        return Origin(origin.layer) if origin.probe and origin.probe.storage in changing else origin

    steps = [
        replace(step, origins={pc: unprobed(origin) for pc, origin in step.origins.items()})
        if isinstance(step, Kernel)
        else step
        for step in program.steps
    ]
    layers = [
        replace(layer, outputs=tuple(output for output in layer.outputs if output.storage not in hidden))
        for layer in program.layers
    ]
    return replace(program, steps=tuple(steps), layers=tuple(layers))
