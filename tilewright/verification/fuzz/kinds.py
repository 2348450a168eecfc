"""The kinds of case, by the names that `--kind` takes."""

from importlib import import_module
from typing import TYPE_CHECKING

from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.errors import InputError

if TYPE_CHECKING:
    from tilewright.isa.machine import Machine
    from tilewright.verification.fuzz.case import Case

_PACKAGES = {"program": "programs", "pto": "kernels", "network": "networks", "fault": "faults"}
KINDS = tuple(_PACKAGES)
MAX_SIZE = 2000
#: By default, a campaign stops after this many.
MOST_FAILURES = 3


def check_kind(kind: str) -> None:
    if kind not in KINDS:
        raise InputError(f"there is no kind of case {quote(kind)}; {suggest(kind, KINDS)}")


def make_case(kind: str, machine: "Machine", seed: int, *, size: int | None = None) -> "Case":
    """A pure function of its arguments. `size` counts instructions, statements or layers."""
    check_kind(kind)
    module = import_module(f"tilewright.verification.fuzz.{_PACKAGES[kind]}.case")
    case: Case = module.make_case(machine, seed, size)
    return case
