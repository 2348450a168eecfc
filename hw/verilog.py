"""Amaranth to Verilog that Verilator and Icarus both run as it stands."""

import re
from collections.abc import Mapping

from amaranth.back import rtlil, verilog
from amaranth.lib import wiring

from tilewright.isa.collector import collector_paused
from tilewright.isa.machine import Machine
from tilewright.isa.resources import check_memory

TOP_MODULE, CORE_MODULE = "tilewright_top", "tilewright_core"

#: Memories with this many rows or more power up undefined, as an SRAM does. In Verilog all block RAMs do.
UNINITIALISED_ROWS = 1024

# Yosys writes correct Verilog in a style that these warnings dislike.
_LINT_WAIVERS = ("WIDTH", "CASEINCOMPLETE", "CASEOVERLAP", "CMPCONST", "UNSIGNED", "UNOPTFLAT")

_MEMORY_INIT = re.compile(r"^ *cell \$meminit_v2 .*\n(?: *(?:parameter|connect) .*\n)+ *end\n", re.MULTILINE)
_MODULE = re.compile(r"^(?:attribute .*\n)*module (\S+)\n((?:(?!end\n).*\n)*)end\n", re.MULTILINE)
_CELL = re.compile(r"^  cell (\\\S+)(.*\n(?:    .*\n)*)", re.MULTILINE)
_UNNAMED_PORT = re.compile(r"^  wire .*put (\d+) +(?:signed )?(\\port\$\S+)$", re.MULTILINE)
_PORT_NAME = re.compile(r"\\port\$\S+")
_CONNECTED_PORT = re.compile(r"(?<=^    connect )\S+", re.MULTILINE)
_REPEATED_BIT = re.compile(r"(?<=[{,] )((?:\\\S+ |[A-Za-z_][\w$]*)(?:\[\d+\])?)((?:, \1(?=,| }))+)")
_PROCESS_TRIGGER = re.compile(r"reg (\\\$auto\$verilog_backend\S*) += 0;")
_ZERO_ROWS = re.compile(r"  initial begin\n(?:    (\S+ ?)\[\d+\] = \d+'[hd]0+;\n)+  end\n")
_BLOCK_RAM = re.compile(
    r'(?P<declaration>ram_style = "block" \*\)\n  reg \[(?P<top_bit>\d+):0\] (?P<name>\S+ ?) '
    rf"\[(?P<last_row>\d+):0\];\n)(?:{_ZERO_ROWS.pattern})?"
)


def generate_verilog(machine: Machine) -> str:
    """The whole accelerator, as module `tilewright_top`. Its cores, if several, are `tilewright_core`."""
    from tilewright.hw.core import Core
    from tilewright.hw.parts.instance import Instantiated
    from tilewright.hw.top import Top

    if machine.arch.cores == 1:
        return convert(Top(machine), TOP_MODULE)
    core = Core(machine)
    top = Top(machine, make_core=lambda reset: Instantiated(CORE_MODULE, core.signature, reset))
    return convert(top, TOP_MODULE) + convert(core, CORE_MODULE)


def convert(component: wiring.Component, name: str) -> str:
    """Any component as module `name`. A nested port's name is its path joined by `__`."""
    return rtlil_to_verilog(to_rtlil(component, name))


def rtlil_to_verilog(design: str) -> str:
    try:
        text = verilog._convert_rtlil_text(design, strip_internal_attrs=True)
    except verilog.YosysError as error:
        check_memory(str(error))
        raise
    # Icarus runs an `always @*` block only after a change, which a declaration's value is not.
    text = _PROCESS_TRIGGER.sub(r"reg \1 ; initial \1 = 0;", text)
    # Yosys declares a signal without bits as two bits, in a form that some tools refuse. Nothing uses it.
    text = text.replace(" [-1:0] ", " ")
    text = _ZERO_ROWS.sub(_as_loop, _BLOCK_RAM.sub(_undefined, text))
    # Yosys spells out each bit of a sign extension, and Verilator would then compute each.
    text = "".join(map(_with_replications, text.splitlines(keepends=True)))
    waivers = "".join(f"/* verilator lint_off {warning} */\n" for warning in _LINT_WAIVERS)
    return f"/* verilator lint_save */\n{waivers}{text}/* verilator lint_restore */\n"


def to_rtlil(component: wiring.Component, name: str) -> str:
    """The same design in Yosys's own language."""
    with collector_paused():
        return merge_equal_modules(drop_large_zeros(rtlil.convert(component, name=name, emit_src=False)))


def merge_equal_modules(design: str) -> str:
    """Amaranth writes a module for every instance. One of each kind spares all later tools the repeats."""
    kept: dict[str, str] = {}
    names: dict[str, str] = {}
    ports: dict[str, dict[str, str]] = {}

    def instance(cell: re.Match[str]) -> str:
        connections = _renamed(cell[2], _CONNECTED_PORT, ports.get(cell[1], {}))
        return f"  cell {names.get(cell[1], cell[1])}{connections}"

    # A module comes before those in it.
    for name, body in reversed(_MODULE.findall(design)):
        # Amaranth numbers unnamed ports across the design, which would make equal modules differ.
        ports[name] = {port: f"\\port${position}" for position, port in _UNNAMED_PORT.findall(body)}
        body = _renamed(_CELL.sub(instance, body), _PORT_NAME, ports[name])
        names[name] = kept.setdefault(body, name)
    bodies = {name: body for body, name in kept.items()}

    def once(module: re.Match[str]) -> str:
        return module[0].replace(module[2], bodies[module[1]]) if module[1] in bodies else ""

    return _MODULE.sub(once, design)


def drop_large_zeros(design: str) -> str:
    """Yosys spends far longer on a large memory's zeros than on the rest of a design."""
    return _MEMORY_INIT.sub(_drop_if_large, design)


def _drop_if_large(cell: re.Match[str]) -> str:
    text = cell[0]
    rows = int(text.partition("\\WORDS ")[2].split(maxsplit=1)[0])
    bits = text.partition("\\DATA ")[2].partition("\n")[0].partition("'")[2]
    return "" if rows >= UNINITIALISED_ROWS and "1" not in bits else text


def _renamed(text: str, pattern: re.Pattern[str], names: Mapping[str, str]) -> str:
    return pattern.sub(lambda name: names.get(name[0], name[0]), text) if names else text


def _with_replications(line: str) -> str:
    """Leaves alone the lists that are not concatenations, such as a module's ports."""
    if "{" not in line:
        return line
    return _REPEATED_BIT.sub(lambda run: f"{{{len(run[2]) // len(f', {run[1]}') + 1}{{{run[1]}}}}}", line)


def _undefined(ram: re.Match[str]) -> str:
    """Zeros would hide what depends on power-up. Verilator's own random reset gives every row one value."""
    words = int(ram["top_bit"]) // 32 + 1
    return (
        f"{ram['declaration']}`ifdef VERILATOR\n"
        f"  initial begin : power_up_{ram.start()}\n"
        "    integer row;\n"
        f"    for (row = 0; row <= {ram['last_row']}; row = row + 1)\n"
        f"      {ram['name']}[row] = {{{', '.join(['$urandom'] * words)}}};\n"
        "  end\n`endif\n"
    )


def _as_loop(block: re.Match[str]) -> str:
    rows = block[0].count(";")
    return (
        f"  initial begin : clear_{block.start()}\n"
        "    integer row;\n"
        f"    for (row = 0; row < {rows}; row = row + 1) {block[1]}[row] = 0;\n"
        "  end\n"
    )
