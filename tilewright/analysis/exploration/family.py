"""The machines of one specification, by their sizes."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tilewright.isa.machine import Architecture, Machine
from tilewright.isa.spec.architecture import resolve_architecture
from tilewright.isa.spec.loader import load_machine, read_specification
from tilewright.isa.spec.sizes import KEYS

#: A value for each of `KEYS`.
Sizes = Mapping[str, int]


def sizes_of(arch: Architecture) -> Sizes:
    given = dict(setting.split("=") for setting in arch.settings)
    return {key: int(given[key]) if given[key].isdigit() else int(given[key] == "true") for key in KEYS}


def name_of(sizes: Sizes) -> str:
    """Such as 8x8-s128-b4-w32-c1-v1-d2-t3. Other sizes give another name."""
    letters = {"s": "sram.kib", "b": "sram.banks", "w": "bus.bits", "c": "cores"}
    letters |= {"v": "vector.lanes", "d": "drain.lanes", "t": "depthwise.taps"}
    rest = "".join(f"-{letter}{sizes[key]}" for letter, key in letters.items())
    return f"{sizes['array.rows']}x{sizes['array.cols']}{rest}{'-f' * sizes['float']}"


def plain_values(sizes: Sizes) -> dict[str, int | bool]:
    """As a file gives them."""
    return {key: bool(sizes[key]) if key == "float" else sizes[key] for key in KEYS}


def architecture_file(sizes: Sizes) -> bytes:
    """It extends no generation, so it loads under any specification."""
    entries = {"version": 1, "name": name_of(sizes), **plain_values(sizes)}
    return "".join(f"{key}: {str(value).lower()}\n" for key, value in entries.items()).encode()


class Family:
    def __init__(self, spec: Path | None) -> None:
        self.spec = spec
        self._entries, self._root = read_specification(spec)
        self._by_float: dict[int, Machine] = {}

    @property
    def generations(self) -> list[str]:
        return list(self._entries.generations)

    def architecture(self, arch: str | Path) -> Architecture:
        return resolve_architecture(self._entries, self._root, arch, ())

    def machine(self, sizes: Sizes) -> Machine:
        machine = load_machine(settings=_settings(sizes), spec=self.spec)
        return replace(machine, arch=replace(machine.arch, name=name_of(sizes)))

    def outline(self, sizes: Sizes) -> Machine:
        """Quick to make, and good for the area alone: its instructions have the limits of other sizes."""
        if sizes["float"] not in self._by_float:
            self._by_float[sizes["float"]] = load_machine(
                settings=[f"float={sizes['float']}"], spec=self.spec
            )
        arch = resolve_architecture(self._entries, self._root, None, _settings(sizes))
        return replace(self._by_float[sizes["float"]], arch=arch)


def _settings(sizes: Sizes) -> list[str]:
    return [f"{key}={sizes[key]}" for key in KEYS]
