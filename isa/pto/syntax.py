"""A PTO program as it is written, before its sizes are known. Text and Python kernels both give this."""

from dataclasses import dataclass, field

from tilewright.isa.diagnostics import Source
from tilewright.isa.errors import SourceError

VERSION = 1


@dataclass(frozen=True, slots=True)
class Location:
    source: Source
    offset: int

    def __bool__(self) -> bool:
        """False for `NOWHERE`, where the operations of a model stand."""
        return self is not NOWHERE

    @property
    def line(self) -> int:
        return self.source.line_at(self.offset)

    def error(self, message: str, hint: str = "") -> SourceError:
        return self.source.error(self.offset, message, hint)


NOWHERE = Location(Source("<pto>", ""), 0)


@dataclass(frozen=True, slots=True)
class Node:
    """Where a node stands plays no part in comparing it."""

    at: Location = field(default=NOWHERE, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True, slots=True)
class Literal(Node):
    value: int | float | str | bytes


@dataclass(frozen=True, slots=True)
class Word(Node):
    """A dimension if it starts with a capital, and else a choice such as `true` or `i32`."""

    text: str


@dataclass(frozen=True, slots=True)
class Name(Node):
    """`%text`."""

    text: str


@dataclass(frozen=True, slots=True)
class Call(Node):
    """An operator or a function; `neg` is the prefix minus."""

    function: str
    arguments: tuple["Expression", ...]


@dataclass(frozen=True, slots=True)
class Items(Node):
    items: tuple["Expression", ...]


Expression = Literal | Word | Name | Call | Items


@dataclass(frozen=True, slots=True)
class Setting(Node):
    key: str
    value: Expression


@dataclass(frozen=True, slots=True)
class TypeSyntax(Node):
    """`kind<dtype[shape], settings>`."""

    kind: str
    dtype: str
    shape: tuple[Expression, ...]
    settings: tuple[Setting, ...] = ()


@dataclass(frozen=True, slots=True)
class Operand(Node):
    """Without a `role`, it takes the next one. In a `return` the role is the output's label."""

    name: Name
    role: str | None = None


@dataclass(frozen=True, slots=True)
class Operation(Node):
    name: str
    results: tuple[Name, ...] = ()
    operands: tuple[Operand, ...] = ()
    attributes: tuple[Setting, ...] = ()
    types: tuple[TypeSyntax, ...] = ()


@dataclass(frozen=True, slots=True)
class Let(Node):
    result: Name
    value: Expression


@dataclass(frozen=True, slots=True)
class Loop(Node):
    """`carried` pairs each name within the body with its first value; the body's `yield` gives the next."""

    results: tuple[Name, ...]
    index: Name
    start: Expression
    stop: Expression
    step: Expression | None
    carried: tuple[tuple[Name, Name], ...]
    body: tuple["Statement", ...]
    parallel: bool = False
    stages: Expression | None = None


@dataclass(frozen=True, slots=True)
class If(Node):
    results: tuple[Name, ...]
    condition: Expression
    then: tuple["Statement", ...]
    otherwise: tuple["Statement", ...] = ()


@dataclass(frozen=True, slots=True)
class Fused(Node):
    results: tuple[Name, ...]
    body: tuple["Statement", ...]


Statement = Operation | Let | Loop | If | Fused


@dataclass(frozen=True, slots=True)
class Parameter(Node):
    """`access` is `in`, `out` or `inout`. `label` is the name that users see, if it is not `name`."""

    name: Name
    type: TypeSyntax
    access: str = "in"
    label: str | None = None


@dataclass(frozen=True, slots=True)
class Module(Node):
    name: str
    parameters: tuple[Parameter, ...]
    body: tuple[Statement, ...]


#: How tightly each infix operator binds.
BINDING = {"or": 1, "and": 2, **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), 3)}
BINDING |= {"+": 4, "-": 4, "*": 5, "/": 5, "%": 5}
#: Within a type, `>` ends it.
IN_TYPE = BINDING["+"]
