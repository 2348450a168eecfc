"""Finds the kernel that `FILE.py` or `FILE.py:FUNCTION` names."""

import re
import runpy
import sys
import traceback
from pathlib import Path

from tilewright.files import read_bytes
from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.errors import InputError
from tilewright.sources.pto_program import PtoProgram

_NAMED = re.compile(r"(.*\.py)(?::(\w+))?", re.IGNORECASE | re.DOTALL)


def is_python(path: Path) -> bool:
    return bool(_NAMED.fullmatch(path.name))


def read_kernel(given: Path) -> PtoProgram:
    """Runs the file as an import would, so what stands under `if __name__ == "__main__":` does not run."""
    found = _NAMED.fullmatch(given.name)
    assert found
    path, name = given.with_name(found[1]), found[2]
    kernels = {key: value for key, value in _globals(path).items() if isinstance(value, PtoProgram)}
    if not kernels:
        raise InputError(f"{path} has no function under @pto.kernel")
    if name is None and len(kernels) > 1:
        raise InputError(
            f"{path} has the kernels {', '.join(kernels)}; name one, as in {path}:{min(kernels)}"
        )
    if name is not None and name not in kernels:
        raise InputError(f"{path} has no kernel {quote(name)}; {suggest(name, kernels)}")
    return kernels[name or min(kernels)]


def _globals(path: Path) -> dict[str, object]:
    read_bytes(path)  # Refuses what cannot be read, and keeps the command from overwriting it.
    folder = str(path.parent)
    sys.path.insert(0, folder)
    try:
        return runpy.run_path(str(path), run_name=path.stem + "_kernels")
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        lines = [one.lineno for one in traceback.extract_tb(error.__traceback__) if one.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", None) or 1
        raise InputError(f"{path}:{line}: running the file raised {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(folder)
