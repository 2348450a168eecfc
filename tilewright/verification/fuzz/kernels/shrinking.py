"""Smaller versions of a PTO program. Most edits give no valid one, and the verifier sorts those out."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tilewright.isa.errors import SourceError
from tilewright.isa.pto.ir import Type
from tilewright.isa.pto.layouts import pack
from tilewright.verification.fuzz.kernels.source import Source, names_in, results_of

_SIZES = re.compile(r"(?:<\w+|valid=|shape=|sizes=)\[[\d, ]*\]")
_SETTING = re.compile(r"(?<=[{ ])\w+=(?:\[[^{}=]*\]|[^,{}()]+)(?:, |(?=\}))")
_PLAIN = re.compile(r"%\w+ = (TLOAD %\w+ :|let -?\d+$)")


def smaller_sources(source: Source) -> Iterator[Source]:
    seen = {source.text}
    for edits in (_slices, _cuts, _within_bodies, _sizes, _settings):
        for candidate in edits(source):
            if candidate.text not in seen and _weight(candidate) < _weight(source) and candidate.is_valid():
                yield candidate
            seen.add(candidate.text)


def _weight(source: Source) -> tuple[int, ...]:
    """Each step must lower this, so shrinking ends."""
    sizes = [int(size) for found in _SIZES.findall(source.text) for size in re.findall(r"\b\d+", found)]
    return (
        sum(not _PLAIN.match(line) for line in source.lines),
        len(source.lines),
        sum(sizes),
        len(source.text),
    )


def _statements(source: Source, depth: int) -> list[range]:
    """The lines of each statement that has so many bodies around it."""
    found: list[range] = []
    for at, (level, line) in enumerate(source.nested()):
        if level == depth and not line.startswith("}"):
            found.append(range(at, at + 1))
        elif level >= depth:
            found[-1] = range(found[-1].start, at + 1)
    return found


def _replaced(source: Source, old: range, new: Sequence[str] = ()) -> Source:
    return replace(source, lines=(*source.lines[: old.start], *new, *source.lines[old.stop :]))


def _slices(source: Source) -> Iterator[Source]:
    """One outermost statement, with those that make its operands."""
    statements = [source.lines[span.start : span.stop] for span in _statements(source, 0)]
    for at, root in enumerate(statements):
        kept, needed = list(root), set(names_in("\n".join(root)))
        for earlier in reversed(statements[:at]):
            if needed.intersection(results_of(earlier[0])):
                kept[:0] = earlier
                needed.update(names_in("\n".join(earlier)))
        yield replace(source, lines=tuple(kept))


def _cuts(source: Source) -> Iterator[Source]:
    """Without one outermost statement, whose results become inputs with the values that they had."""
    interpreter = source.variant.interpreter(source.inputs)
    interpreter.run()
    values = {value.written: value for value in source.variant.checked.observed}
    for span in reversed(_statements(source, 0)):
        parameters, data, lines = dict(source.parameters), dict(source.data), []
        rest = "\n".join(source.lines[span.stop :])
        for name in results_of(source.lines[span.start]):
            if name not in values or name not in names_in(rest):
                continue
            kind, array = values[name].type, interpreter.values[values[name].name]
            if " = element " in source.lines[span.start]:
                lines.append(f"%{name} = let {array[0]}")
            elif kind.kind == "tile":
                parameters[f"{name}_in"], data[f"{name}_in"] = (
                    str(Type(kind.shape, kind.dtype)),
                    array,
                )
                lines.append(f"%{name} = TLOAD %{name}_in : {replace(kind, physical=None)}")
            else:
                parameters[name], data[name] = str(kind), pack(kind, array)
        yield replace(_replaced(source, span, lines), parameters=parameters, data=data)


def _within_bodies(source: Source) -> Iterator[Source]:
    """Without one statement, for whose first result one of its operands may stand; or with a body alone."""
    for depth in range(max(level for level, _ in source.nested()) + 1):
        for span in reversed(_statements(source, depth)):
            head, shorter = source.lines[span.start], _replaced(source, span)
            yield shorter
            results = results_of(head)
            for operand in dict.fromkeys(names_in(head)[len(results) :] if results else ()):
                yield _renamed(shorter, dict.fromkeys(results, operand))
            yield from _unwrapped(source, span, depth) if head.endswith("{") else ()


def _unwrapped(source: Source, span: range, depth: int) -> Iterator[Source]:
    head, nested = source.lines[span.start], list(source.nested())
    edges = [at for at in span if nested[at][0] == depth]
    index = re.search(r"loop (%\w+)", head)
    for first, end in pairwise(edges):
        body = list(source.lines[first + 1 : end])
        yields = names_in(body.pop()) if body and body[-1].startswith("yield") else []
        opened = _replaced(source, span, [f"{index[1]} = let 0", *body] if index else body)
        carried = dict(re.findall(r"%(\w+) = %(\w+)", head.partition("carry")[2]))
        yield _renamed(_renamed(opened, dict(zip(results_of(head), yields, strict=True))), carried)


def _renamed(source: Source, names: dict[str, str]) -> Source:
    lines = [re.sub(r"(?<=%)\w+", lambda name: names.get(name[0], name[0]), line) for line in source.lines]
    return replace(source, lines=tuple(lines))


def _sizes(source: Source) -> Iterator[Source]:
    """With less in place of one size, wherever a type has it, or of all above a bound."""
    sizes = sorted(
        {int(size) for found in _SIZES.findall(source.text) for size in re.findall(r"\b\d+", found)}
    )
    changes = [{size: most for size in sizes if size > most} for most in (1, 2, 4, 8)]
    changes += [{size: less} for size in sizes[::-1] for less in (1, size // 2, size - 1) if 0 < less < size]
    for change in changes:
        with suppress(SourceError):
            yield _resized(source, change)


def _resized(source: Source, change: dict[int, int]) -> Source:
    def resize(text: str) -> str:
        return _SIZES.sub(
            lambda found: re.sub(r"\b\d+", lambda n: str(change.get(int(n[0]), n[0])), found[0]), text
        )

    parameters = {name: resize(kind) for name, kind in source.parameters.items()}
    resized = replace(source, parameters=parameters, lines=tuple(map(resize, source.lines)))
    data = {t.label: source.data[t.label][tuple(map(slice, t.shape))] for t in resized.variant.inputs}
    return replace(resized, data={name: np.array(array, order="C") for name, array in data.items()})


def _settings(source: Source) -> Iterator[Source]:
    """Without one attribute."""
    for at, line in enumerate(source.lines):
        for found in _SETTING.finditer(line):
            shorter = (line[: found.start()] + line[found.end() :]).replace(", }", "}").replace(" {}", "")
            yield _replaced(source, range(at, at + 1), [shorter])
