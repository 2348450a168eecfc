"""Asks Yosys whether a mutant is any change at all."""

import re
import tempfile
from pathlib import Path

from tilewright.fpga.errors import FlowError
from tilewright.fpga.tools import run_tool
from tilewright.mutation.mutants import Mutant, with_mutants
from tilewright.mutation.netlist import modules

_PATIENCE_SECONDS = 120
_SWITCH = re.compile(r"  cell \\mutant_switch .*\n.*\n    connect \\on (\S+)\n  end\n")

# Dead logic and constant registers go first. What still holds state is then cut out, and its ports watched.
_SCRIPT = """\
read_rtlil design.il
proc subject
opt -fast -nodffe -nosdff subject
expose -evert subject/t:$dff subject/t:$mem* subject/t:* subject/t:$* %d
copy subject original
rename subject mutated
cd original; delete -port w:switch; connect -set switch 1'0; cd
cd mutated; delete -port w:switch; connect -set switch 1'1; cd
miter -equiv -flatten original mutated both
hierarchy -top both
opt -full
sat -prove trigger 0 both
"""


def is_no_change(design: str, mutant: Mutant) -> bool:
    """True only on a proof that, for any inputs and any state, the module's outputs and next state stay."""
    body = next(m.body for m in modules(with_mutants(design, [mutant])) if m.name == mutant.module.name)
    inner = {item.kind[1:] for item in mutant.module.items}
    texts = {module.name: module.body for module in modules(design) if module.name in inner}
    texts["subject"] = "  wire input 9999 \\switch\n" + _SWITCH.sub(r"  connect \1 \\switch\n", body)
    with tempfile.TemporaryDirectory(prefix="tilewright-prove-") as name:
        folder = Path(name)
        (folder / "design.il").write_text("".join(f"module \\{n}\n{text}end\n" for n, text in texts.items()))
        (folder / "prove.ys").write_text(_SCRIPT)
        try:
            run_tool("yosys", ["prove.ys"], folder, timeout=_PATIENCE_SECONDS)
        except FlowError:
            return False
        return "no model found: SUCCESS" in (folder / "yosys.log").read_text(errors="replace")
