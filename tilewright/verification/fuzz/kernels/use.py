"""One use of an operation, as its form fills it in."""

from dataclasses import dataclass, field
from typing import Any

from tilewright.isa.pto.ir import Kind, Type, Value
from tilewright.isa.pto.signature import Signature
from tilewright.verification.fuzz.kernels.attributes import random_attributes
from tilewright.verification.fuzz.kernels.draft import Draft
from tilewright.verification.fuzz.kernels.operands import any_value


@dataclass
class Use:
    """A form need not make it valid: the verifier judges, and a use that it refuses is drawn again."""

    name: str
    signature: Signature
    kind: Kind
    operands: dict[str, Value] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)
    declared: Type | None = None
    results: int = 1

    @property
    def roles(self) -> list[str]:
        return [role.rstrip("?") for role in self.signature.operands]

    def begin(self, d: Draft, role: str = "", rank: int | None = None, dtypes: tuple[str, ...] = ()) -> Type:
        """Picks the leading operand, by default the first, and then attributes at random. Gives its type."""
        value = self.operands[role or self.roles[0]] = any_value(d, self.kind, rank, dtypes)
        self.attributes = random_attributes(d, self.signature.attributes, value.type.dtype)
        return Type(value.type.shape, value.type.dtype, self.kind, value.type.layout)

    def wants(self, d: Draft, role: str) -> bool:
        """An optional operand is wanted half the time."""
        return role in self.signature.operands or (role in self.roles and d.chance())
