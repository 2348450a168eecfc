"""Tilewright: a hardware/software co-design kit for tile accelerators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tilewright.api import compile, generate, run, verify
    from tilewright.isa.errors import InputError
    from tilewright.isa.loader import load_machine
    from tilewright.report import Report, Verification

__version__ = "0.1.0"
__all__ = ["InputError", "Report", "Verification", "compile", "generate", "load_machine", "run", "verify"]

_HOMES = {
    "InputError": "isa.errors",
    "load_machine": "isa.loader",
    "Report": "report",
    "Verification": "report",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `tilewright --help` need not wait for NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'tilewright' has no attribute '{name}'")
    return getattr(import_module(f"tilewright.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
