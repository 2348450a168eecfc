"""Keeps the released names of modules that have moved importable, as the same modules."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

#: From a module's name below `tilewright` to its new one. A package takes its modules along.
MOVED = {
    "compiler.floats": "compiler.library.floats",
    "compiler.onnx": "compiler.frontends.onnx",
    "compiler.frontends.onnx.held": "compiler.frontends.onnx.axis_order",
    "compiler.tflite": "compiler.frontends.tflite",
    "conformance": "verification.conformance",
    "exploration": "analysis.exploration",
    "formal": "verification.formal",
    "fuzz": "verification.fuzz",
    "golden.interpreter": "golden.pto.interpreter",
    "isa.twx": "isa.binary.twx",
}


class _Alias:
    """Finds an old name, and loads it as the module of the new one."""

    def __init__(self, target: str = "") -> None:
        self._target = target

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        for old, new in MOVED.items():
            if f"{name}.".startswith(f"tilewright.{old}."):
                moved = name.replace(old, new, 1)
                if found := find_spec(moved):
                    return ModuleSpec(name, _Alias(moved), origin=found.origin)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(self._target)

    def get_code(self, name: str) -> Any:
        """For `python -m`."""
        found: Any = find_spec(self._target)
        return found.loader.get_code(self._target)


def install() -> None:
    sys.meta_path.insert(0, _Alias())
