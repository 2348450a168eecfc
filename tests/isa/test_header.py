import shutil
import subprocess
from dataclasses import replace

import pytest

from tilewright.isa.errors import InputError
from tilewright.isa.spec.header import c_header
from tilewright.isa.spec.loader import load_machine

MAIN = r"""
#include <stdio.h>
#include "tilewright.h"
#include "tilewright.h"
int main(void) {
    printf("%s %x %u %u %x %x %u %u %x %u %u %u", TW_ARCH_NAME, TW_IDENTITY, TW_ROWS, TW_SRAM_BYTES,
           TW_REG_SEGMENT_LENGTH(1 + 1), TW_STATUS_FAULT_MASK, TW_COUNTER_INSTRUCTIONS, TW_FAULT_DEADLOCK,
           TW_OP_LOAD_SYNC, TW_FIELD_CONV_N_AT, TW_WORDS_LOAD, TW_ROUNDING_DOUBLE);
    return 0;
}
"""


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_the_header_compiles_strictly_whatever_the_docs_say(tmp_path, edited_spec):
    doc = r'"*/ oops /*/ ??/\n#error é *\\\n/ \\"'
    machine = load_machine(
        "g1", spec=edited_spec("doc: Sum.", f"doc: {doc}", "Bytes loaded, as they are on the bus.", doc)
    )
    machine = replace(machine, arch=replace(machine.arch, name='é"1\\'))
    (tmp_path / "tilewright.h").write_text(c_header(machine), encoding="ascii")
    (tmp_path / "main.c").write_text(MAIN)
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["gcc", *flags, "main.c", "-o", "main"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "main"], encoding="utf-8")
    assert printed == f'é"1\\ {machine.identity:x} 8 131072 124 ff00 1 6 11 292 8 3'


def test_names_that_give_one_macro_are_refused(edited_spec):
    machine = load_machine(spec=edited_spec("enums:\n", "enums:\n  op: {halt: 0}\n"))
    with pytest.raises(InputError, match="TW_OP_HALT"):
        c_header(machine)
