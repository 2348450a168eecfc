"""The most that a machine may take of each resource."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from tilewright.fpga.fit import Resources
from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.errors import InputError

RESOURCES = {"luts": "LUTs", "dsps": "DSPs", "brams": "block RAMs"}
_EXAMPLE = "for example, luts=40000,dsps=100,brams=120"


@dataclass(frozen=True)
class Budget:
    """A resource that `limits` lacks is free."""

    limits: Mapping[str, int]

    @classmethod
    def read(cls, given: Mapping[str, int] | str | Sequence[str] | None) -> "Budget":
        if isinstance(given, Mapping):
            given = [f"{name}={limit}" for name, limit in given.items()]
        limits: dict[str, int] = {}
        for text in [given] if isinstance(given, str) else given or ():
            for item in text.lower().strip().removesuffix(",").split(","):
                found = re.fullmatch(
                    r"\s*(\w+)\s*=\s*([0-9][0-9_]{0,14}|[0-9]{1,9}(?:\.[0-9]{1,3})?k)\s*", item
                )
                if not found:
                    raise _error(text, f"expected NAME=N with a whole number, not {quote(item)}", _EXAMPLE)
                name, number = found[1], found[2].replace("_", "")
                if name not in RESOURCES:
                    raise _error(text, f"unknown resource {quote(name)}", suggest(name, RESOURCES))
                if name in limits:
                    raise _error(text, f"{name} is given twice", "keep one")
                limits[name] = int(Decimal(number.replace("k", "e3")))
        return cls({name: limits[name] for name in RESOURCES if name in limits})

    def within(self, capacity: Resources) -> "Budget":
        has = vars(capacity)
        return Budget({name: min(has[name], self.limits.get(name, has[name])) for name in RESOURCES})

    def allows(self, area: Resources) -> bool:
        return all(getattr(area, name) <= limit for name, limit in self.limits.items())

    def __str__(self) -> str:
        return in_words(self.limits)


def in_words(amounts: Mapping[str, int]) -> str:
    return ", ".join(f"{amount:,} {RESOURCES[name]}" for name, amount in amounts.items())


def _error(text: str, message: str, hint: str) -> InputError:
    return InputError(f"--budget {quote(text)}: {message}\n  hint: {hint}")
