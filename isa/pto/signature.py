"""What an operation takes and gives. The modules of `signatures/` hold one of these for each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, NoReturn

from tilewright.isa.diagnostics import quote
from tilewright.isa.pto.ir import Kind, Limit, Type, Value
from tilewright.isa.pto.registry import gather
from tilewright.isa.pto.scalars import Number
from tilewright.isa.pto.syntax import Location

REQUIRED: Any = object()

#: `scalar` and `scalars` may be known only at run time; `number` is such a scalar, or a float.
AttributeKind = Literal[
    "int", "ints", "scalar", "scalars", "float", "number", "bool", "word", "text", "bytes", "any"
]


@dataclass(frozen=True)
class Attribute:
    """A `word` is one of `choices`. An `int`, or each of `ints`, lies from `low` to `high`."""

    kind: AttributeKind
    default: Any = REQUIRED
    choices: tuple[str, ...] = ()
    low: int = -(1 << 63)
    high: int = 1 << 63
    length: int | None = None


#: The attributes of a product that turn a factor round first.
TRANSPOSES = {"transpose_a": Attribute("bool", False), "transpose_b": Attribute("bool", False)}


@dataclass
class Site:
    """One use of an operation, as its `infer` sees it. `site["a"]` is an operand's type.

    `infer` may rewrite `attributes` into the form that the interpreter and the compiler want.
    """

    name: str
    operands: Mapping[str, Value]
    attributes: dict[str, Any]
    declared: tuple[Type, ...]
    at: Location
    places: Mapping[str, Location]
    #: Gives a scalar as a number, which may split the loops around the operation, or else fails.
    known: Callable[[Number, str], int]
    limits: list[Limit] = field(default_factory=list)

    def __getitem__(self, role: str) -> Type:
        return self.operands[role].type

    def __contains__(self, role: str) -> bool:
        return role in self.operands

    def describe(self, role: str) -> str:
        return f"%{self.operands[role].written} is {self[role]}"

    def fail(self, problem: str, hint: str, at: str | None = None) -> NoReturn:
        """`problem` follows the operation's name. `at` is the role or the attribute to point at."""
        raise self.places.get(at or "", self.at).error(f"{self.name} {problem}", hint)

    def result(self, example: str) -> Type:
        """The declared type, for an operation whose result does not follow from its operands."""
        if len(self.declared) != 1:
            self.fail("needs the type of its result", f"end the line with, for example, `: {example}`")
        return self.declared[0]

    def need_dtype(self, role: str, *allowed: str) -> None:
        if self[role].dtype not in allowed:
            hint = "no cast is implicit; use `cast`, or `TCVT` on a tile"
            self.fail(f"takes {', '.join(allowed)} as {quote(role)}, but {self.describe(role)}", hint, role)

    def need_rank(self, role: str, rank: int) -> None:
        if len(self[role].shape) != rank:
            self.fail(
                f"needs {rank} axes, but {self.describe(role)}", "change its shape with `reshape`", role
            )

    def need_same(self, *roles: str, what: Sequence[str] = ("dtype", "shape", "layout")) -> None:
        hints = {
            "dtype": "no cast is implicit; use `cast`, or `TCVT` on a tile",
            "shape": "give both the same shape; for tiles, the same valid region",
            "layout": "convert one with `layout_transform`, or `TCVT` on a tile",
        }
        for role in roles[1:]:
            for part in what:
                if getattr(self[role], part) != getattr(self[roles[0]], part):
                    found = f"{self.describe(roles[0])} and {self.describe(role)}"
                    self.fail(f"needs the same {part}, but {found}", hints[part], role)

    def limit(self, number: Number, low: int, high: int, problem: str) -> None:
        """Demands a range of a scalar: now if that can be known, and else when the operation runs."""
        self.limits.append(Limit(number, low, high, f"{self.name} {problem}"))


@dataclass(frozen=True)
class Signature:
    """`operands` are roles in order; `bias?` is optional, and `x*` is any number, as `x0`, `x1`...

    Operands are of `kind`, but for the roles `from`, which is a tensor or a segment that is read, and `into`,
    a segment that is written. Such an access covers the attributes `offset`, `strides` and `extent`, in
    elements, or else all of it. Where a tensor is wanted, a segment gives its contents.

    `infer` gives the results' types; a tile's is only its valid region. The declared type adds the room
    around it, and its padding if the operation `pads`.
    """

    operands: tuple[str, ...]
    infer: Callable[[Site], Type | Sequence[Type]]
    doc: str
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    kind: Kind | None = "tensor"
    pads: bool = False
    #: It may stand in a `fused` region, and takes tiles as well as tensors.
    elementwise: bool = False
    #: It also reads what it writes.
    updates: bool = False
    #: It takes any further attributes as they come.
    is_open: bool = False
    #: Operands and a use of them, with T for an element type: `("%a: tile<T[4, 8]>", "%d = TNEG %a")`.
    example: tuple[str, str] | None = None


@cache
def signatures() -> Mapping[str, Signature]:
    return gather("tilewright.isa.pto.signatures", "SIGNATURES")
