"""What an independent implementation computes for a model."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.runtime.litert import run_reference


def reference_tensors(model_path: str | PathLike[str], inputs: Sequence[Array]) -> dict[int, Array]:
    """The inputs and every operator's results under LiteRT's reference kernels, by index in the file."""
    try:
        content = Path(model_path).read_bytes()
    except OSError as error:
        raise InputError(f"{model_path}: cannot be read: {error.strerror}") from error
    tensors, _ = run_reference(content, inputs, what=str(model_path))
    return tensors
