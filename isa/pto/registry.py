"""Gathers a table that is spread over a package's modules."""

import pkgutil
from importlib import import_module
from typing import Any


def gather(package: str, table: str) -> dict[str, Any]:
    """The union of each module's mapping called `table`, by the modules' names."""
    gathered: dict[str, Any] = {}
    for found in pkgutil.iter_modules(import_module(package).__path__):
        entries = getattr(import_module(f"{package}.{found.name}"), table, {})
        assert not entries.keys() & gathered.keys(), (
            f"{found.name} repeats {entries.keys() & gathered.keys()}"
        )
        gathered |= entries
    return gathered
