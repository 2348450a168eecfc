"""Reports how many stages each `fused` region became."""

from collections.abc import Iterator, Sequence

from tilewright.compiler.notes import Note
from tilewright.compiler.stages import LONGEST_STAGE, Stage
from tilewright.isa.pto.typed import Checked, walk


def fusion_notes(program: Checked, stages: Sequence[Stage]) -> Iterator[Note]:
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
