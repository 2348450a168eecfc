"""A random network: the oracle, the golden model and the RTL must agree at every layer."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tilewright.compiler.frontends.tflite.reader import read_model
from tilewright.compiler.frontends.tflite.variables import with_explicit_state
from tilewright.isa.binary.program import Program
from tilewright.isa.dtypes import Array
from tilewright.isa.machine import Machine
from tilewright.isa.pto.parser import parse
from tilewright.isa.pto.printer import print_module
from tilewright.isa.pto.unparser import unparse
from tilewright.report import Mismatch
from tilewright.runtime.tensors import npz_bytes, resolve_inputs
from tilewright.sim.session import Simulation
from tilewright.sources.model import Model
from tilewright.sources.pto_program import PtoProgram
from tilewright.verification.fuzz.case import INPUTS_FILE, random_conditions
from tilewright.verification.fuzz.compiled import Compiled, CompiledCase, random_disabled
from tilewright.verification.fuzz.networks.builder import random_inputs
from tilewright.verification.fuzz.networks.recipe import LARGE, SMALL, Recipe, random_recipe

log = logging.getLogger(__name__)

PTO_FILE = "model.pto"
_CALLS_WITH_STATE = 3
_ORACLES = {".tflite": "ai_edge_litert", ".onnx": "onnxruntime"}


@dataclass(frozen=True)
class NetworkCase(CompiledCase):
    """A float model is compiled to `bf16`, or else to fp16."""

    recipe: Recipe
    bf16: bool = False

    @property
    def flags(self) -> tuple[str, ...]:
        return (*super().flags, *["--dtype=bf16"] * self.bf16, *["--stream"] * (len(self._calls()) > 1))

    def check(self, simulation: Simulation | None) -> Mismatch | None:
        """Without a `simulation`, only the golden model is checked."""
        with self._saved() as model:
            return self._check(simulation, lambda: self._compiled(model))

    def smaller(self) -> Iterator["NetworkCase"]:
        yield from (replace(self, recipe=recipe) for recipe in self.recipe.smaller())
        yield from self._plainer()

    def files(self) -> dict[str, bytes]:
        with self._saved() as model:
            calls = self._calls()
            arrays = map(np.stack, zip(*calls, strict=True)) if calls[1:] else calls[0]
            inputs = {f"arr_{at}": array for at, array in enumerate(arrays)}
            files = {model.path.name: model.path.read_bytes(), INPUTS_FILE: npz_bytes(inputs)}
            with suppress(Exception):  # A failure of the importer leaves no PTO, and `check` reports it.
                files[PTO_FILE] = self._pto(model).encode()
        return files

    @contextmanager
    def _saved(self) -> Iterator[Model]:
        with tempfile.TemporaryDirectory(prefix="tilewright-fuzz-") as folder:
            path = Path(folder) / f"model{self.recipe.suffix}"
            path.write_bytes(self.recipe.content())
            yield Model(path, "bf16" if self.bf16 else "f16")

    def _calls(self) -> list[list[Array]]:
        if self.recipe.suffix == ".tflite":
            content = self.recipe.content()
            count = _CALLS_WITH_STATE if with_explicit_state(read_model(content)).carried else 1
            return [random_inputs(content, self.recipe.seed + call) for call in range(count)]
        from tilewright.verification.fuzz.networks.onnx_graph import random_input

        return [[random_input(self.recipe.shape, self.recipe.seed)]]

    def _pto(self, model: Model) -> str:
        return print_module(unparse(model.imported(self.machine, disable=self.disable).function))

    def _compiled(self, model: Model) -> Compiled:
        machine, calls = self.machine, self._calls()
        if not _has_oracle(_ORACLES[self.recipe.suffix]):
            variant = PtoProgram(parse(self._pto(model), PTO_FILE)).bind(machine=machine)
            program = variant.compilation(machine, disable=self.disable).program
            # Its text has the state as further inputs.
            state = resolve_inputs(program.inputs[len(calls[0]) :], None, self.recipe.seed)
            return Compiled(program, [[*calls[0], *state]], variant)

        def unfused() -> Program:
            return model.program(machine, disable=[*self.disable, "fusion"])

        return Compiled(model.program(machine, disable=self.disable), calls, model, unfused)


def make_case(machine: Machine, seed: int, size: int | None = None) -> NetworkCase:
    """`size` counts layers, of which some are two or three operators."""
    rng = np.random.default_rng(seed)
    conditions, disable = random_conditions(rng), random_disabled(rng)
    is_onnx, is_large, is_float = rng.random(3) < (0.2, 0.04, 0.5 * machine.arch.floats)
    dtype = "f32" if is_float else str(rng.choice(["i8", "i8", "i8", "u8", *["i16"] * (not is_onnx)]))
    layers = size or int(rng.integers(2, 4 if is_large else 8))
    suffix, room = ".onnx" if is_onnx else ".tflite", LARGE if is_large else SMALL
    recipe = random_recipe(seed, dtype, layers, suffix=suffix, room=room)
    return NetworkCase(machine, conditions, disable, recipe, bool(is_float and rng.random() < 0.3))


@cache
def _has_oracle(module: str) -> bool:
    if find_spec(module) is None:
        log.warning(
            "warning: %s is not installed, so networks are held against the PTO interpreter, which cannot "
            "show a mistake of the importer\n  hint: pip install ai-edge-litert",
            module,
        )
        return False
    return True
