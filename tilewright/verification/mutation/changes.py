"""The ways in which one cell or process may be wrong."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tilewright.verification.mutation.netlist import Item, bits, is_constant

_SYMBOLS = {
    **{"$and": "&", "$or": "|", "$xor": "^", "$add": "+", "$sub": "-", "$mul": "*"},
    **{"$eq": "==", "$ne": "!=", "$lt": "<", "$le": "<=", "$gt": ">", "$ge": ">="},
    **{"$shl": "<<", "$shr": ">>", "$sshr": "signed >>", "$not": "~", "$neg": "negation", "$pos": "nothing"},
    **{"$reduce_or": "any()", "$reduce_bool": "bool()", "$reduce_and": "all()"},
}
_SWAPS = {
    **{"$and": ["$or"], "$or": ["$and"], "$xor": ["$or"]},
    **{"$add": ["$sub"], "$sub": ["$add"], "$mul": ["$add"]},
    **{"$eq": ["$ne"], "$ne": ["$eq"], "$lt": ["$le", "$ge"], "$le": ["$lt", "$gt"]},
    **{"$gt": ["$ge", "$le"], "$ge": ["$gt", "$lt"], "$shl": ["$shr"], "$shr": ["$shl"], "$sshr": ["$shr"]},
    **{"$not": ["$pos"], "$neg": ["$pos"]},
    **{"$reduce_or": ["$reduce_and"], "$reduce_bool": ["$reduce_and"], "$reduce_and": ["$reduce_or"]},
}
_ASSIGNED_CONSTANT = re.compile(r" +assign \S+ \S+ (\d+'[01]+)\n")
_FLIPPED = str.maketrans("01", "10")


class Change(NamedTuple):
    """`text` replaces the item's own."""

    kind: str
    description: str
    text: str


def changes(item: Item) -> list[Change]:
    if item.output is None or item.kind == "$dff" or not item.width:
        return []
    if item.kind == "process":
        return list(_of_process(item))
    return [*_of_operator(item), *_of_multiplexer(item), *_of_constants(item)]


def _connected(item: Item, **ports: str) -> str:
    text = item.text
    for port, value in ports.items():
        text = text.replace(f"connect \\{port} {item.ports[port]}\n", f"connect \\{port} {value}\n")
    return text


def _name(value: str) -> str:
    """As the source has it, if it is a signal."""
    found = re.fullmatch(r"\\\$?([^\s$]+)\S*(?: \[0\]|( \[\d+\]))", value)
    return f" {found[1]}{(found[2] or '').strip()}" if found else ""


def _of_operator(item: Item) -> Iterator[Change]:
    if item.kind.startswith("$reduce") and len(bits(item.ports["A"])) < 2:
        return
    for other in _SWAPS.get(item.kind, ()):
        description = f"{_SYMBOLS[item.kind]} becomes {_SYMBOLS[other]}"
        yield Change("operator", description, item.text.replace(item.kind, other, 1))
    if item.kind in ("$and", "$or") and item.width == 1:
        neutral = "1'1" if item.kind == "$and" else "1'0"
        for port, side in (("A", "left"), ("B", "right")):
            if not is_constant(term := item.ports[port]):
                description = f"{_SYMBOLS[item.kind]} loses its {side} term{_name(term)}"
                yield Change("term", description, _connected(item, **{port: neutral}))


def _of_multiplexer(item: Item) -> Iterator[Change]:
    if item.kind == "$mux" and not is_constant(item.ports["S"]):
        subject, ports = f"the condition{_name(item.ports['S'])}", item.ports
        yield Change("inverted", f"{subject} is inverted", _connected(item, A=ports["B"], B=ports["A"]))
        for level in "01":
            yield Change("stuck", f"{subject} is stuck at {level}", _connected(item, S=f"1'{level}"))


def _off_by_one(constant: str) -> tuple[str, str]:
    """With its lowest bit flipped, and that in words."""
    value = int(constant.partition("'")[2], 2)
    return constant[:-1] + constant[-1].translate(_FLIPPED), f"the constant {value} becomes {value ^ 1}"


def _of_constants(item: Item) -> Iterator[Change]:
    for port in ("A", "B"):
        if re.fullmatch(r"\d+'[01]+", value := item.ports.get(port, "")):
            other, description = _off_by_one(value)
            yield Change("constant", description, _connected(item, **{port: other}))


def _of_process(item: Item) -> Iterator[Change]:
    lines = item.text.splitlines(keepends=True)
    # Amaranth adds the reset, as the last choice of all; no line of the source says it.
    end = next((n for n, line in enumerate(lines) if re.match(r" {4}switch \\rst\b", line)), len(lines))

    def edited(new: dict[int, str]) -> str:
        return "".join(new.get(number, line) for number, line in enumerate(lines))

    for number, line in enumerate(lines[:end]):
        if found := _ASSIGNED_CONSTANT.fullmatch(line):
            other, description = _off_by_one(found[1])
            yield Change("constant", description, edited({number: f"{line[: found.start(1)]}{other}\n"}))
        if not line.lstrip().startswith("switch "):
            continue
        indent, _, value = line.partition("switch ")
        cases, tested = _cases(lines, number), bits(value)
        for index, bit in enumerate(tested):
            if is_constant(bit) or all(p[index] == "-" for n in cases for p in _patterns(lines[n])):
                continue
            subject = f"the condition{_name(bit)}"
            inverted = {n: _with_flipped_bit(lines[n], index) for n in cases}
            yield Change("inverted", f"{subject} is inverted", edited(inverted))
            for level in "01":
                stuck = " ".join([*tested[:index], f"1'{level}", *tested[index + 1 :]])
                text = edited({number: f"{indent}switch {{ {stuck} }}\n"})
                yield Change("stuck", f"{subject} is stuck at {level}", text)


def _cases(lines: list[str], switch: int) -> list[int]:
    """The lines of a switch's cases, up to the last that assigns anything."""
    indent = lines[switch].partition("switch ")[0]
    end = lines.index(f"{indent}end\n", switch)
    last = max((n for n in range(switch, end) if " assign " in lines[n]), default=switch)
    return [n for n in range(switch, last) if lines[n].startswith(f"{indent}  case")]


def _patterns(case: str) -> list[str]:
    return re.findall(r"'([01-]+)", case)


def _with_flipped_bit(case: str, index: int) -> str:
    return re.sub(rf"('[01-]{{{index}}})([01])", lambda found: found[1] + found[2].translate(_FLIPPED), case)
