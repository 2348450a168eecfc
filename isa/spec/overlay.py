"""Reads a specification, which may be an overlay: a short file that adds to another."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import Field

from tilewright.isa.diagnostics import quote
from tilewright.isa.machine import LATER_FEATURES
from tilewright.isa.spec.overlay_instructions import AddedInstruction, complete_instructions
from tilewright.isa.spec.schema import (
    Entry,
    Expression,
    MixedName,
    Mnemonic,
    Specification,
    check_version,
    parse_specification,
    validate,
)
from tilewright.isa.spec.yamlfile import Place, read_yaml

DEFAULT_SPEC = Path(__file__).with_name("spec.yaml")
_TABLES = ("instructions", "functions", "generations")
_MOST_LAYERS = 16
#: Those that the first release lacks.
_LATER_GENERATIONS = {"g0", "g4", "g4f"}


class Overlay(Entry):
    version: int
    extends: str | None = None
    doc: str = ""
    functions: dict[str, Expression] = Field(default={})
    instructions: dict[Mnemonic, AddedInstruction] = Field(default={}, max_length=256)
    generations: dict[MixedName, dict[str, Any]] = Field(default={})
    default_generation: str | None = None


@dataclass(frozen=True)
class Layers:
    """A specification with its overlays put in. `root` leads to each entry in the file that it came from."""

    spec: Specification
    root: Place
    added: Mapping[str, AddedInstruction] = field(default_factory=dict)


def read_layers(path: str | Path, heirs: tuple[str, ...] = ()) -> Layers:
    data, root = read_yaml(path)
    if not _is_overlay(data):
        return Layers(parse_specification(data, root), root)
    check_version(data, root)
    overlay = validate(Overlay, {key: value for key, value in data.items() if value is not None}, root)
    heirs = (*heirs, os.path.realpath(path))
    base = _giving_way(read_layers(_base_path(overlay, Path(path), root / "extends", heirs), heirs), overlay)
    _check_names(overlay, root, base)
    changes: dict[str, Any] = {
        "functions": base.spec.functions | overlay.functions,
        "generations": base.spec.generations | overlay.generations,
        "instructions": base.spec.instructions
        | complete_instructions(overlay.instructions, root / "instructions", base.spec, base.root),
        "default_generation": overlay.default_generation or base.spec.default_generation,
    }
    entries = [root / table / name for table in _TABLES for name in getattr(overlay, table)]
    entries += [root / "default_generation"] if overlay.default_generation else []
    return Layers(
        base.spec.model_copy(update=changes),
        base.root.with_entries(entries),
        {**base.added, **overlay.instructions},
    )


def _giving_way(base: Layers, overlay: Overlay) -> Layers:
    """An overlay may be older than a built-in entry, so it keeps a name or an opcode that both have."""
    opcodes = {each.opcode for each in overlay.instructions.values()}
    instructions = {
        name: entry
        for name, entry in base.spec.instructions.items()
        if entry.needs not in LATER_FEATURES or not (name in overlay.instructions or entry.opcode in opcodes)
    }
    taken = {name.lower() for name in overlay.generations} & _LATER_GENERATIONS
    generations = {
        name: entry
        for name, entry in base.spec.generations.items()
        if name not in _LATER_GENERATIONS or taken.isdisjoint((name, entry.get("extends")))
    }
    changes = {"instructions": instructions, "generations": generations}
    return replace(base, spec=base.spec.model_copy(update=changes))


def _is_overlay(data: Mapping[str, Any]) -> bool:
    """A stray table or two of a whole specification are an overlay's mistakes."""
    whole = data.keys() & Specification.model_fields.keys() - Overlay.model_fields.keys()
    if "extends" in data and not data.keys() & {*_TABLES, *whole}:
        # An architecture file extends a generation.
        return str(data["extends"]).lower().endswith((".yaml", ".yml", ".json"))
    return len(whole) < 3 and bool(data.keys() & {*_TABLES, "instruction"})


def _base_path(overlay: Overlay, path: Path, place: Place, heirs: tuple[str, ...]) -> Path:
    if overlay.extends in (None, "builtin"):
        return DEFAULT_SPEC
    base = path.parent / str(overlay.extends)
    if not os.path.isfile(base):
        hint = "name a file, from the overlay's folder, or leave `extends` out; --arch chooses a generation"
        raise place.value_error(f"there is no specification or overlay {quote(overlay.extends)}", hint)
    if os.path.realpath(base) in heirs:
        raise place.value_error("the files extend each other in a cycle")
    if len(heirs) > _MOST_LAYERS:
        raise place.value_error(f"the files extend each other more than {_MOST_LAYERS} deep")
    return base


def _check_names(overlay: Overlay, root: Place, base: Layers) -> None:
    for table in _TABLES:
        taken = {_bare(key): key for key in getattr(base.spec, table)}
        for key in getattr(overlay, table):
            if (name := _bare(key)) in taken:
                place = root / table / key
                other = (base.root / table / taken[name]).seen_from(place)
                raise place.error(
                    f"{name} is among the {table} already, on {other}",
                    "an overlay only adds; choose another name",
                )


def _bare(key: str) -> str:
    """A function's key is its signature."""
    return key.partition("(")[0].strip()
