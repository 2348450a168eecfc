"""Reads YAML into plain data that remembers where each key and value stood.

The data is built from the parser's events, which bounds depth and alias expansion before either
costs anything. Scalars are integers, None or strings: the schema says what `on` or `1e3` means.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from tilewright.isa.diagnostics import Source, quote
from tilewright.isa.errors import SourceError
from tilewright.isa.textfile import read_text

MAX_YAML_BYTES = 1 << 20
MAX_DEPTH = 20
MAX_NODES = 100_000
MAX_EXPANDED_CHARACTERS = 4 * MAX_YAML_BYTES

Keys = tuple[str | int, ...]

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_INTEGER = re.compile(r"[-+]?(0x[0-9a-f]{1,30}|0b[01]{1,64}|0o[0-7]{1,30}|[0-9]{1,30})", re.IGNORECASE)
_NULLS = ("", "~", "null", "Null", "NULL")
_PLAIN_TAGS = (None, "!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "bool", "map", "seq")))


@dataclass(frozen=True)
class _Document:
    source: Source
    #: The character offsets of each entry's key and of its value.
    offsets: Mapping[Keys, tuple[int, int]]
    #: The entries that other files add to this one.
    added: Mapping[Keys, "Place"] = field(default_factory=dict)


@dataclass(frozen=True)
class Place:
    """An entry of a YAML file, which can be blamed. `place / "key"` is an entry within it."""

    document: _Document
    keys: Keys = ()

    def __truediv__(self, key: str | int) -> "Place":
        keys = (*self.keys, key)
        return self.document.added.get(keys) or Place(self.document, keys)

    def with_entries(self, entries: Iterable["Place"]) -> "Place":
        """The same place, from which the keys of these entries lead into their own files."""
        added = {**self.document.added, **{entry.keys: entry for entry in entries}}
        return Place(replace(self.document, added=added), self.keys)

    def seen_from(self, other: "Place") -> str:
        """The line, and the file if it is not that of `other`."""
        path = self.document.source.path
        return f"line {self.line}" + f" of {path}" * (path != other.document.source.path)

    @property
    def line(self) -> int:
        return self.document.source.line_at(self._offsets()[0])

    def error(self, message: str, hint: str = "") -> SourceError:
        """An error that points at the entry's key."""
        return self.document.source.error(self._offsets()[0], message, hint)

    def value_error(self, message: str, hint: str = "") -> SourceError:
        return self.document.source.error(self._offsets()[1], message, hint)

    def _offsets(self) -> tuple[int, int]:
        # What is missing, or came through an alias, is blamed on the nearest entry around it.
        keys = self.keys
        while keys not in self.document.offsets:
            keys = keys[:-1]
        return self.document.offsets[keys]


def read_yaml(path: str | Path) -> tuple[dict[str, Any], Place]:
    """The mapping that a file holds, and the place of its root."""
    # Text copied from a web page has no-break spaces, which YAML would take for part of a word.
    source = Source(str(path), read_text(path, limit=MAX_YAML_BYTES).replace("\u00a0", " "))
    builder = _Builder(source)
    try:
        data = builder.document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(source, error) from None
    except yaml.reader.ReaderError as error:
        offset = source.text.find(chr(error.character))
        raise source.error(
            max(offset, 0), "YAML does not allow this control character", "delete it"
        ) from None
    root = Place(_Document(source, builder.offsets))
    if not isinstance(data, dict):
        message = "the file is empty" if data is None else "expected `key: value` entries"
        raise root.error(message, "start with `version: 1`; a space must follow each colon")
    return data, root


def parse_integer(text: str) -> int | None:
    """Decimal, even with leading zeros, or hexadecimal, octal or binary with a prefix."""
    digits = text.replace("_", "") if text[:1] != "_" else text
    if not _INTEGER.fullmatch(digits):
        return None
    return int(digits, 10 if digits.lstrip("+-").isdigit() else 0)


def _syntax_error(source: Source, error: yaml.MarkedYAMLError) -> SourceError:
    offset = min(error.problem_mark.index, len(source.text)) if error.problem_mark else 0
    hint = "check the indentation and the brackets; quote text that holds a colon or a comma"
    if source.text[offset : offset + 1] == "\t":
        hint = "indent with spaces, not tabs"
    elif source.text.startswith("```", offset):
        hint = "remove the Markdown fence"
    elif error.context_mark and source.line_at(error.context_mark.index) != source.line_at(offset):
        hint = f"{error.context} that starts on line {source.line_at(error.context_mark.index)}; {hint}"
    return source.error(offset, f"invalid YAML: {error.problem}", hint)


class _Builder:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._events: Iterator[Any] = yaml.parse(source.text, _LOADER)
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._nodes = self._characters = 0
        self.offsets: dict[Keys, tuple[int, int]] = {(): (0, 0)}

    def document(self) -> Any:
        data = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (value := self._node(event, (), 0)) is not None:
                if data is not None:
                    raise self._error(event, "the file holds a second document", "remove the `---` above")
                data, self.offsets[()] = value, (_start(event),) * 2
        return data

    def _error(self, event: Any, message: str, hint: str = "") -> SourceError:
        return self._source.error(_start(event), message, hint)

    def _spend(self, event: Any, nodes: int, characters: int) -> None:
        self._nodes += nodes
        self._characters += characters
        if self._nodes > MAX_NODES or self._characters > MAX_EXPANDED_CHARACTERS:
            limit = f"{MAX_NODES:,} values or {MAX_EXPANDED_CHARACTERS:,} characters"
            raise self._error(event, f"with its aliases expanded, the file has more than {limit}")

    def _node(self, event: Any, keys: Keys, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise self._error(event, f"the file is nested more than {MAX_DEPTH} deep")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"no finished entry above has the anchor {quote(event.anchor)}")
            value, nodes, characters = self._anchors[event.anchor]
            self._spend(event, nodes, characters)
            return value
        if event.tag not in _PLAIN_TAGS:
            raise self._error(event, f"the tag {quote(event.tag)} is not allowed", "write plain values")
        nodes, characters = self._nodes, self._characters
        self._spend(event, 1, len(getattr(event, "value", "")))
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(keys, depth + 1)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(keys, depth + 1)
        else:
            value = _scalar(event)
        if event.anchor:
            self._anchors[event.anchor] = value, self._nodes - nodes, self._characters - characters
        return value

    def _sequence(self, keys: Keys, depth: int) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            self.offsets[*keys, len(items)] = (_start(event),) * 2
            items.append(self._node(event, (*keys, len(items)), depth))
        return items

    def _mapping(self, keys: Keys, depth: int) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be a plain word")
            key = event.value
            self._spend(event, 1, len(key))
            if key in entries:
                line = self._source.line_at(self.offsets[*keys, key][0])
                raise self._error(event, f"duplicate key {quote(key)}", f"it is on line {line} too; keep one")
            value = next(self._events)
            self.offsets[*keys, key] = _start(event), _start(value)
            entries[key] = self._node(value, (*keys, key), depth)
        merged = entries.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise self._source.error(self.offsets[*keys, "<<"][0], "`<<` can only merge mappings")
            entries = defaults | entries
        return entries


def _start(event: Any) -> int:
    return int(event.start_mark.index)


def _scalar(event: Any) -> int | str | None:
    if event.style:
        return str(event.value)
    number = parse_integer(event.value)
    return number if number is not None else None if event.value in _NULLS else event.value
