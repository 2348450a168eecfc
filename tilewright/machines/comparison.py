"""`spec diff`: compares two specifications, overlays, generations or architecture files."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.spec.changes import Breaks, Difference, machine_changes
from tilewright.isa.spec.loader import load_machine, read_specification
from tilewright.isa.spec.schema import Specification
from tilewright.isa.spec.yamlfile import read_yaml

_SUFFIXES = (".yaml", ".yml", ".json")
_HEADINGS = {"version", "extends", "doc"}


@dataclass(frozen=True)
class Change:
    """`generations` are those of `SpecDiff.compared` that it touches."""

    where: str
    what: str
    breaks: Breaks
    generations: tuple[str, ...]


@dataclass(frozen=True)
class SpecDiff:
    """On a machine of `new_identities`, a stored `.twx` is refused even if no change breaks its code."""

    changes: tuple[Change, ...]
    compared: tuple[str, ...]
    new_identities: tuple[str, ...]

    @property
    def breaks_binaries(self) -> bool:
        return any(change.breaks == "binaries" for change in self.changes)

    @property
    def breaks_drivers(self) -> bool:
        return any(change.breaks == "drivers" for change in self.changes)

    @property
    def breaking(self) -> bool:
        return self.breaks_binaries or self.breaks_drivers

    def to_json(self) -> dict[str, Any]:
        return {
            "breaking": self.breaking,
            "breaks_binaries": self.breaks_binaries,
            "breaks_drivers": self.breaks_drivers,
            "compared": list(self.compared),
            "new_identities": list(self.new_identities),
            "changes": [asdict(change) for change in self.changes],
        }


def spec_diff(
    old: str | Path | Machine, new: str | Path | Machine, *, arch: str | Path | None = None
) -> SpecDiff:
    """What `new` breaks of the binaries and drivers made for `old`.

    Two specifications or overlays are compared for `arch`, or else for each generation. One that stands
    beside a machine is compared for that machine's sizes.
    """
    old_spec, new_spec = _specification(old), _specification(new)
    touched: dict[Difference, list[str]] = {}
    if old_spec and new_spec:
        choices: Sequence[str | Path] = [arch] if arch is not None else _generations(old_spec)
        if arch is None:
            later = _generations(new_spec)
            kept, earlier = ({str(name).lower() for name in names} for names in (later, choices))
            for name in (name for name in map(str, choices) if name.lower() not in kept):
                touched[Difference(f"generations.{name}", "removed", "binaries")] = [name]
            for name in (name for name in later if name.lower() not in earlier):
                touched[Difference(f"generations.{name}", "added")] = [name]
            choices = [name for name in choices if str(name).lower() in kept]
        pairs = [(load_machine(each, spec=old_spec), load_machine(each, spec=new_spec)) for each in choices]
    elif arch is not None:
        raise InputError("--arch is for two specifications or overlays; one of these names its own machine")
    else:
        pairs = [(_machine(old, old_spec, new), _machine(new, new_spec, old))]
    names = [" -> ".join(dict.fromkeys((a.arch.name, b.arch.name))) for a, b in pairs]
    for name, (a, b) in zip(names, pairs, strict=True):
        for difference in machine_changes(a, b):
            touched.setdefault(difference, []).append(name)
    return SpecDiff(
        tuple(Change(*difference, tuple(where)) for difference, where in touched.items()),
        tuple(names),
        tuple(name for name, (a, b) in zip(names, pairs, strict=True) if a.identity != b.identity),
    )


def _generations(spec: Path) -> list[str]:
    return list(read_specification(spec)[0].generations)


def _specification(given: str | Path | Machine) -> Path | None:
    """The file, if it is a specification or an overlay."""
    if isinstance(given, Machine):
        return None
    if not os.path.isfile(given) and Path(given).suffix.lower() not in _SUFFIXES:
        return None
    data = read_yaml(given)[0]
    extends_a_file = Path(str(data.get("extends"))).suffix.lower() in _SUFFIXES
    has_tables = data.keys() & Specification.model_fields.keys() - {"version"}
    return Path(given) if has_tables or (extends_a_file and data.keys() <= _HEADINGS) else None


def _machine(given: str | Path | Machine, spec: Path | None, other: str | Path | Machine) -> Machine:
    if spec is None:
        return given if isinstance(given, Machine) else load_machine(given)
    if isinstance(other, Machine):
        return load_machine(settings=other.arch.settings, spec=spec)
    return load_machine(other, spec=spec)
