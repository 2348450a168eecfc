"""Makes Verilator write the code of a repeated module once, for all its instances to call.

A model runs all its code in every cycle, so it slows down as soon as that outgrows the processor's caches.
"""

import re
from collections import Counter
from collections.abc import Iterator

#: The data-flow optimiser rewrites each instance differently, so that none could share.
SHARING_FLAGS = ("-fno-dfg",)

# A smaller module costs more to call than to repeat.
_MIN_LINES = 100
# The share of the design's lines that must be spared to make up for that optimiser.
_MIN_SAVING = 1 / 3

_MODULE = re.compile(r"^module (\\\S+|\w+).*?^(?=endmodule)", re.MULTILINE | re.DOTALL)
_INSTANCE = re.compile(r"^  (\S+) +\S+ +\($", re.MULTILINE)
_DATA_PORT = re.compile(r"^(  (?:input|output) (?!clk;)[^;\n]*);$", re.MULTILINE)


def with_shared_modules(verilog: str) -> str | None:
    """The text with Verilator's directives and no line moved, or None if too little of it repeats.

    Only modules laid out as Yosys writes them are found.
    """
    bodies = {module[1]: module[0] for module in _MODULE.finditer(verilog)}
    lines = {name: body.count("\n") for name, body in bodies.items()}
    parts = {
        name: Counter(part for part in _INSTANCE.findall(body) if part in bodies)
        for name, body in bodies.items()
    }
    repeated = {part for own in parts.values() for part, count in own.items() if count > 1}
    repeated = {name for name in repeated if lines[name] >= _MIN_LINES}

    def inside(name: str, path: tuple[str, ...] = ()) -> Iterator[str]:
        for part in parts[name].elements():
            if part not in path:
                yield part
                yield from inside(part, (*path, part))

    # A module's code would name the instances of a shared module in it, and so differ from its twins'.
    shared = repeated - {part for name in repeated for part in inside(name)}
    instances = sum(parts.values(), Counter[str]())
    size = {name: lines[name] + sum(lines[part] for part in inside(name)) for name in bodies}
    saved = sum((instances[name] - 1) * size[name] for name in shared)
    if not saved or saved < _MIN_SAVING * max(size.values()):
        return None
    return _MODULE.sub(lambda module: _kept_apart(module[0]) if module[1] in shared else module[0], verilog)


def _kept_apart(module: str) -> str:
    # Verilator would replace a port that is not public with what drives it, which differs for each instance.
    return _DATA_PORT.sub(r"\1 /* verilator public_flat_rd */;", module) + "/* verilator no_inline_module */ "
