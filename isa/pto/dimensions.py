"""Binds a program's dimensions from the user, the inputs' shapes and its own hints."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields

from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.errors import InputError
from tilewright.isa.pto import syntax as s
from tilewright.isa.pto.scope import Scope


def dimension_names(module: s.Module) -> list[str]:
    def words(node: object) -> Iterator[str]:
        if isinstance(node, s.Word) and node.text[0].isupper():
            yield node.text
        elif isinstance(node, tuple):
            for item in node:
                yield from words(item)
        elif isinstance(node, s.Node):
            for part in fields(node):
                yield from words(getattr(node, part.name))

    return list(dict.fromkeys(words(module)))


def check_names(module: s.Module, dims: Mapping[str, int]) -> None:
    known = dimension_names(module) if dims else []
    for name in dims:
        if name not in known:
            raise InputError(
                f"@{module.name} has no dimension {quote(name)}; {suggest(name, known) or 'it has none'}"
            )


def input_parameters(module: s.Module) -> list[s.Parameter]:
    return [parameter for parameter in module.parameters if parameter.access != "out"]


def from_shapes(
    module: s.Module, shapes: Sequence[tuple[int, ...] | None], dims: Mapping[str, int]
) -> dict[str, int]:
    """`dims`, and each other dimension that is a whole axis among the inputs' stored `shapes`."""
    bound, givers = dict(dims), dict.fromkeys(dims, "--dim")
    for parameter, shape in zip(input_parameters(module), shapes, strict=True):
        if shape is None:
            continue
        axes: list[s.Expression | None] = list(parameter.type.shape)
        match next((x.value for x in parameter.type.settings if x.key == "layout"), None):
            case s.Word("col"):
                axes[-2:] = axes[:-3:-1]
            case s.Word("nc1hwc0"):
                axes = [*axes[:1], None, *axes[2:], None]
            case s.Word("nz" | "zn"):
                continue
        label = quote(parameter.label or parameter.name.text)
        if len(axes) != len(shape):
            raise parameter.at.error(
                f"the input {label} has shape {list(shape)}", f"give it {len(axes)} axes"
            )
        for axis, size in zip(axes, shape, strict=True):
            if isinstance(axis, s.Word) and bound.setdefault(axis.text, size) != size:
                other = f"{givers[axis.text]} makes it {bound[axis.text]}"
                problem = f"the input {label} makes {axis.text} {size}, but {other}"
                raise axis.at.error(problem, "give inputs whose sizes agree")
            if isinstance(axis, s.Word):
                givers.setdefault(axis.text, f"the input {label}")
    return bound


def with_hints(module: s.Module, dims: Mapping[str, int]) -> dict[str, int]:
    bound = dict(dims)
    for statement in module.body:
        if isinstance(statement, s.Operation) and statement.name.lower() == "shape_hint":
            for setting in statement.attributes:
                if not setting.key[0].isupper():
                    raise setting.at.error(
                        f"{quote(setting.key)} is no dimension", "their names start with a capital"
                    )
                scope = Scope(bound)
                bound.setdefault(setting.key, scope.known(scope.number(setting.value), "a hint", setting.at))
    return bound
