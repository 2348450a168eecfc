"""Turns a `.tflite` file into a tensor-level PTO function."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from tilewright.compiler.frontends.imported import Imported
from tilewright.compiler.frontends.tflite.checks import check_model, check_not_compiled, is_float_model
from tilewright.compiler.frontends.tflite.float_translator import FloatTranslator
from tilewright.compiler.frontends.tflite.reader import read_model, read_signatures
from tilewright.compiler.frontends.tflite.signatures import warn_of_default
from tilewright.compiler.frontends.tflite.translator import Translator
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.options import Options
from tilewright.compiler.refusals import Malformed, Unrunnable
from tilewright.golden.pto.interpreter import evaluate
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.pto.builder import Builder
from tilewright.isa.textfile import check_file_size


def import_tflite(
    path: str | PathLike[str],
    machine: Machine | None = None,
    options: Options | None = None,
    *,
    dtype: str = "f16",
    allow_host: bool = True,
    signature: str | None = None,
) -> Imported:
    """Raises one `InputError` for a bad file, or one that names every operator that cannot run.

    A quantised model imports alike for every machine. A float one keeps weights and activations in `dtype`.
    """
    check_file_size(path)
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    try:
        model = read_model(content, signature)
        if signature is None:
            warn_of_default(path, read_signatures(content))
        check_not_compiled(model)
        check_model(model)
        names = model.signature.inputs if model.signature else {}
        aliases = tuple(names.get(index) or None for index in model.inputs)
        # Extreme scales overflow single precision here just as they do in the reference kernels.
        with np.errstate(over="ignore", under="ignore", divide="ignore", invalid="ignore"):
            if not is_float_model(model):
                return Imported(Translator(model, Builder(fold=evaluate), allow_host).run(), aliases=aliases)
            if machine is None or not machine.arch.floats:
                raise Unrunnable(
                    "this model computes in floating point, and the machine has no floats\n"
                    "  hint: use --arch g2f, or convert the model with full int8 quantisation"
                )
            emitter = Emitter(machine, options or Options())
            function = FloatTranslator(model, emitter, allow_host, dtype).run()
            return Imported(function, tuple(replace(note, line=0) for note in emitter.notes), aliases=aliases)
    except Malformed as error:
        raise InputError(f"{path}: not a valid TFLite model: {error}") from error
    except Unrunnable as error:
        raise InputError(f"{path}: {error}") from error
