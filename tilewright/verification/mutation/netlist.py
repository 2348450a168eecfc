"""Reads the cells and processes of the RTLIL that Amaranth writes."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

_SOURCE = r'attribute \\src "(?P<source>.*)"\n'
_MODULE = re.compile(rf"^(?:{_SOURCE})?module \\(?P<name>\S+)\n(?P<body>(?:(?!end\n).*\n)*)end\n", re.M)
_ITEM = re.compile(rf"^(?:  {_SOURCE})?(?P<text>  (?:cell|process) .*\n(?:    .*\n)*  end\n)", re.M)
_ALIAS = re.compile(r"^connect (\S+) (.*)", re.M)
_PORT = re.compile(r"^    connect \\(\S+) (.*)", re.M)
_WIRE = re.compile(r"(?<!\S)[\\$]\S+")
_CHUNK = re.compile(r"\d+'([01]*)|(\S+) \[(?:(\d+):)?(\d+)\]")
_OUTPUTS = ("Y", "Q")


@dataclass(frozen=True)
class Item:
    """A cell or a process, which stands at `start` in the design. `source` is `FILE:LINE`, if known."""

    text: str
    start: int
    source: str

    @cached_property
    def kind(self) -> str:
        """A cell's type, or `process`."""
        first, second = self.text.split(maxsplit=2)[:2]
        return second if first == "cell" else first

    @cached_property
    def ports(self) -> dict[str, str]:
        return dict(_PORT.findall(self.text))

    @cached_property
    def output(self) -> str | None:
        """The one wire that it drives. Memories and instances have none."""
        if self.kind == "process":
            found = re.search(r"assign ([\\$]\S+)", self.text)
            return found[1] if found else None
        is_logic = self.kind.startswith("$")
        return next((self.ports[port] for port in _OUTPUTS if is_logic and port in self.ports), None)

    @property
    def width(self) -> int:
        if found := re.search(r"parameter \\(?:Y_)?WIDTH (\d+)", self.text):
            return int(found[1])
        return int(re.findall(r"assign \S+ \[(\d+)", self.text)[0]) + 1

    @property
    def wires(self) -> list[str]:
        return _WIRE.findall(" ".join(self.ports.values()) or self.text.partition("\n")[2])


@dataclass(frozen=True)
class Module:
    name: str
    source: str
    body: str
    start: int

    @cached_property
    def items(self) -> list[Item]:
        return [
            Item(found["text"], self.start + found.start("text"), found["source"] or "")
            for found in _ITEM.finditer(self.body)
        ]

    @cached_property
    def _feeds(self) -> dict[str, list[str]]:
        feeds: dict[str, list[str]] = defaultdict(list)
        for target, value in _ALIAS.findall(self.body):
            for wire in _WIRE.findall(value):
                feeds[wire].append(target)
        for item in self.items:
            for wire in item.wires if item.output else ():
                feeds[wire].append(item.output or "")
            for port, value in item.ports.items() if item.kind.startswith("\\") else ():
                for wire in _WIRE.findall(value):
                    feeds[wire].append(f"{item.text.split(maxsplit=3)[2]}.{port}")
        return feeds

    def signal(self, item: Item) -> str:
        """The nearest signal with a name that the item's result goes into."""
        waiting = deque([item.output or ""])
        seen = set(waiting)
        while waiting:
            if re.match(r"\\[^$]", wire := waiting.popleft()):
                return re.sub(r"\$\d*", "", wire[1:])
            waiting += (later := [w for w in self._feeds.get(wire, ()) if w not in seen])
            seen.update(later)
        return "(no name)"


def modules(design: str) -> Iterator[Module]:
    for found in _MODULE.finditer(design):
        yield Module(found["name"], found["source"] or "", found["body"], found.start("body"))


def bits(value: str) -> list[str]:
    """A value bit by bit, the highest first."""
    result = []
    for constant, wire, high, low in _CHUNK.findall(value):
        result += [f"1'{bit}" for bit in constant]
        result += [f"{wire} [{i}]" for i in range(int(high or low), int(low) - 1, -1)] if wire else []
    return result


def is_constant(value: str) -> bool:
    return not _WIRE.search(value)
