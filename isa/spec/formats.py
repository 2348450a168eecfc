"""Resolves what a specification's formats and instructions inherit."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.machine import Field
from tilewright.isa.spec.context import SpecContext, check_disjoint
from tilewright.isa.spec.schema import AccessEntry, InstructionEntry, Layout
from tilewright.isa.spec.yamlfile import Place

_MAX_FORMAT_DEPTH = 16


@dataclass(frozen=True)
class Shape:
    """A format or an instruction with all that it inherits, each part beside its place in the file."""

    fields: Mapping[str, tuple[Field, Place]] = field(default_factory=dict)
    requires: tuple[tuple[str, Place], ...] = ()
    accesses: tuple[tuple[AccessEntry, Place], ...] = ()
    #: The fields that need what the machine lacks.
    absent: frozenset[str] = frozenset()


class Formats:
    def __init__(self, context: SpecContext, header: Mapping[str, Field]) -> None:
        self._context, self._spec, self._root = context, context.spec, context.root
        self._header = header
        self.shapes: dict[str, Shape] = {}
        for name in self._spec.formats:
            self._format(name, self._root / "formats" / name, ())

    def shape_of(self, name: str, entry: InstructionEntry, place: Place) -> Shape:
        return self._extend(self._format(entry.format, place / "format", ()), entry, place, name)

    def _format(self, name: str, used_at: Place, heirs: tuple[str, ...]) -> Shape:
        if name not in self._spec.formats:
            raise used_at.value_error(f"unknown format {quote(name)}", suggest(name, self._spec.formats))
        if name in heirs:
            raise used_at.value_error(f"formats extend each other in a cycle: {' -> '.join((*heirs, name))}")
        if len(heirs) > _MAX_FORMAT_DEPTH:
            raise used_at.value_error(f"formats extend each other more than {_MAX_FORMAT_DEPTH} deep")
        if name not in self.shapes:
            entry, place, base = self._spec.formats[name], self._root / "formats" / name, Shape()
            if entry.extends is not None:
                base = self._format(entry.extends, place / "extends", (*heirs, name))
            self.shapes[name] = self._extend(base, entry, place, f"format {name}")
        return self.shapes[name]

    def _extend(self, base: Shape, layout: Layout, place: Place, owner: str) -> Shape:
        fields = dict(base.fields)
        for name, own in self._context.fields(layout.fields, place / "fields").items():
            if name in self._header:
                raise (place / "fields" / name).error(
                    f"{name} is a field of the header", "choose another name"
                )
            fields[name] = own, place / "fields" / name
        header = [(f, self._root / "header" / name) for name, f in self._header.items()]
        check_disjoint([*header, *fields.values()], owner)
        requires = ((text, place / "requires" / index) for index, text in enumerate(layout.requires))
        accesses = ((entry, place / "accesses" / index) for index, entry in enumerate(layout.accesses))
        absent = {name for name, own in layout.fields.items() if own.needs not in self._context.arch.features}
        absent |= base.absent - layout.fields.keys()
        return Shape(fields, (*base.requires, *requires), (*base.accesses, *accesses), frozenset(absent))
