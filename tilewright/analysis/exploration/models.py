"""Reads the user's models into workloads that can be sent to a worker."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from tilewright.files import File
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.sources import loading
from tilewright.verification.portability.subjects import subject_of
from tilewright.verification.regress.recipe import Workload
from tilewright.verification.regress.suite import added


def read_models(
    paths: Sequence[File],
    dims: Mapping[str, int],
    dtype: str | None,
    machine: Machine,
    signature: str | None = None,
) -> dict[str, Workload]:
    """By name. A mistake in a file is raised here, once, so `machine` must have floats."""
    files = list({os.path.realpath(path): Path(path) for path in paths}.values())
    if not files:
        raise InputError("explore needs a model")
    kinds = [loading.kind_of(file) for file in files]
    if dtype and "model" not in kinds:
        raise InputError("--dtype is for a .onnx or .tflite model; any other program states its own types")
    names = Counter(file.name for file in files)
    signatures = loading.own_signatures(files, signature)
    models = {
        file.name if names[file.name] == 1 else str(file): _read(
            file, dims, dtype, signatures.get(file), machine
        )
        for file in files
    }
    if dims and not any(model.recipe.dims for model in models.values()):
        raise InputError("--dim is for a PTO program or an ONNX model; these have no dimensions left to bind")
    return models


def _read(
    file: Path, dims: Mapping[str, int], dtype: str | None, signature: str | None, machine: Machine
) -> Workload:
    (workload,) = added([file], dims, dtype, signature)
    recipe = workload.recipe
    inputs = file.with_name(name) if (name := recipe.steps[0].inputs) else None
    source = loading.bind(file, recipe.dims, inputs, recipe.dtype, machine, recipe.signature)
    subject = subject_of(source, lambda _: source, allow_host=True)
    if not subject.has_pto:
        raise InputError(
            f"{file} is code for one machine, and explore compiles for each\n"
            "  hint: give the .tflite, .onnx or .pto file, or a .twx that was compiled with --embed-pto"
        )
    subject.read(machine)
    return workload
