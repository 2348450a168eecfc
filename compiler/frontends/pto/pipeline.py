"""Compiles a verified PTO program, and reports what became of it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tilewright.compiler.frontends.pto.interchange import interchange_loops
from tilewright.compiler.frontends.pto.lowering import Lowered, lower_program
from tilewright.compiler.frontends.pto.rule import copying
from tilewright.compiler.frontends.pto.splitting import split_tiles
from tilewright.compiler.notes import Note
from tilewright.compiler.options import Options
from tilewright.compiler.pipeline import Compilation, compile_function
from tilewright.compiler.plan.stages import LONGEST_STAGE, BrokenChain, Stage
from tilewright.isa.binary.state import source_inputs, with_inputs
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import Function, Op, walk
from tilewright.isa.pto.operations import MOVES


def compile_program(
    program: Function, machine: Machine, options: Options | None = None, *, allow_host: bool = True
) -> Compilation:
    options = options or Options()
    program, moves = interchange_loops(program) if options.interchange else (program, [])
    program, splits = split_tiles(program, machine.arch) if options.splitting else (program, [])
    try:
        lowered = lower_program(program, machine, options, allow_host=allow_host)
        compilation = compile_function(lowered.function, machine, options)
    except BrokenChain:
        lowered = lower_program(program, machine, options, allow_host=allow_host, chains=False)
        compilation = compile_function(lowered.function, machine, options)
    notes = [*moves, *splits, *lowered.notes, *_added_copies(program, lowered, compilation)]
    notes += [*compilation.notes, *fusion_notes(program, compilation.stages)]
    # The kernels see `raw` and `pred` as plain bytes, but their callers should not.
    inputs = tuple(
        replace(info, dtype=value.dtype)
        for info, value in zip(source_inputs(compilation.program), program.inputs, strict=True)
    )
    return replace(
        compilation,
        program=with_inputs(compilation.program, inputs),
        notes=tuple(sorted(dict.fromkeys(notes), key=lambda note: note.line)),
    )


def _added_copies(program: Function, lowered: Lowered, compilation: Compilation) -> Iterator[Note]:
    """An operation that is a copy may have one for each operand; any other is the compiler's."""
    sources = {op.at: op for op in walk(program.ops)}
    allowed: dict[object, int] = {}
    for op in (op for op in walk(program.ops) if op.name in copying()):
        allowed[op.at] = allowed.get(op.at, 0) + max(len(op.operands.keys() - {"into"}), 1)
    # The copies of an unrolled body count once.
    seen: dict[object, Op] = {}
    for stage in compilation.stages:
        for op in (op for op in stage.ops if op.name in (*MOVES, "read", "write")):
            seen[op.at, op.name, *(value.type for value in (*op.results, *op.operands.values()))] = op
    for copy in reversed(seen.values()):
        allowed[copy.at] = allowed.get(copy.at, 0) - 1
        # A carried tile is written where it is computed.
        if allowed[copy.at] >= 0 or (copy.on_tiles and copy.name == "write"):
            continue
        at, moved = copy.at, copy.results[0] if copy.results else copy.operands["x"]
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


def fusion_notes(program: Function, stages: Sequence[Stage]) -> Iterator[Note]:
    """A stage passes each tile through all its operations; between stages, the whole tensor is stored."""
    stages_at: dict[object, set[int]] = {}
    for index, stage in enumerate(stages):
        # Work on a single element, such as a run-time scalar, makes no pass over the tensor.
        for op in (op for op in stage.chain if op.result.type.elements > 1):
            stages_at.setdefault(op.at, set()).add(index)
    for region in (op for op in walk(program.ops) if op.name == "fused"):
        if count := len({index for op in region.blocks[0].ops for index in stages_at.get(op.at, ())}):
            several = f"{count} stages, as a stage has up to {LONGEST_STAGE} steps"
            text = "one stage" if count == 1 else several
            yield Note("lowering", region.at.line, "fused", f"direct, in {text}")
