"""How `check` maps each kind of source onto a machine, and what it holds the result against."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tilewright.compiler.frontends.edits import Edits
from tilewright.files import read_bytes
from tilewright.golden.pto.interpreter import interpret
from tilewright.isa.binary import twx
from tilewright.isa.binary.program import Program
from tilewright.isa.dtypes import Array
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import Function
from tilewright.isa.spec.loader import load_machine
from tilewright.runtime.host import host_with
from tilewright.runtime.steps import check_machine
from tilewright.sources import loading
from tilewright.sources.loading import carried_by
from tilewright.sources.model import Model
from tilewright.sources.pto_program import Variant

if TYPE_CHECKING:
    from tilewright.sources.loading import Bound


class Expected(NamedTuple):
    """The interpreter's outputs and, where they can be matched up, its layers' tensors by `source_index`."""

    outputs: Sequence[Array]
    layers: Mapping[int, Array] | None = None


class Mapped(NamedTuple):
    program: Program
    interpret: Callable[[Sequence[Array]], Expected] | None = None


@dataclass(frozen=True)
class Subject:
    """`map` raises `InputError` with the reason. `read` does so only for a mistake in the source itself."""

    map: Callable[[Machine], Mapped]
    read: Callable[[Machine], object]
    has_pto: bool = True


def subject_of(source: "Bound", rebind: Callable[[Machine], "Bound"], *, allow_host: bool) -> Subject:
    """A PTO program is bound again for each machine, whose overlay's instructions it may call."""

    def load(machine: Machine) -> Program:
        program = loading.load_program(source, machine, allow_host=allow_host)
        check_machine(machine, program)
        return program

    def map_pto(machine: Machine) -> Mapped:
        variant = rebind(machine)
        assert isinstance(variant, Variant)
        program = loading.load_program(variant, machine, allow_host=allow_host)
        return Mapped(program, partial(_interpret_pto, variant, True))

    if isinstance(source, Model):
        return Subject(
            partial(_map_model, source, allow_host),
            lambda _: source.imported(load_machine(settings=["float=true"])),
        )
    if isinstance(source, Variant):
        return Subject(map_pto, rebind)
    if isinstance(source, Path) and loading.kind_of(source) == "assembly":
        return Subject(lambda machine: Mapped(load(machine)), load, has_pto=False)
    built = twx.summarise(read_bytes(source), source) if isinstance(source, Path) else source
    carried = carried_by(source)
    if carried is None:
        return Subject(lambda machine: Mapped(load(machine)), lambda _: None, has_pto=False)

    def map_carried(machine: Machine) -> Mapped:
        """The stored binary is what its own machine would run, but its layers may be a model's."""
        variant = carried.variant(machine)
        if machine.identity == built.identity:
            return Mapped(load(machine), partial(_interpret_pto, variant, False))
        return Mapped(carried.program(machine, allow_host=allow_host), partial(_interpret_pto, variant, True))

    return Subject(map_carried, carried.variant)


def _map_model(model: Model, allow_host: bool, machine: Machine) -> Mapped:
    imported = model.imported(machine, allow_host=allow_host)
    program = loading.load_program(
        model.compiled(imported, machine).program, machine, allow_host=allow_host, edits=model.edits
    )
    return Mapped(program, partial(_interpret_model, imported.function, model.edits))


def _interpret_model(function: Function, edits: Edits, inputs: Sequence[Array]) -> Expected:
    values = interpret(function, inputs, host=host_with(loading.functions_of(edits)))
    layers = {
        output.source_index: values[output.storage].reshape(output.tensor.shape)
        for layer in function.layers
        for output in layer.outputs
    }
    return Expected([values[value.name] for value in function.outputs], layers)


def _interpret_pto(variant: Variant, with_layers: bool, inputs: Sequence[Array]) -> Expected:
    values = variant.reference(inputs)
    outputs = list(values.values())[len(variant.checked.observed) :]
    return Expected(outputs, values if with_layers else None)
