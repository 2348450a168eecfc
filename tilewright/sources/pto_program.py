"""A PTO program, and its variants for particular dimensions."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tilewright.compiler.frontends.edits import with_state
from tilewright.compiler.refusals import Unrunnable
from tilewright.isa.binary.program import Program, TensorInfo
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.pto import dimensions, ir
from tilewright.isa.pto.layouts import storage
from tilewright.isa.pto.parser import read_pto
from tilewright.isa.pto.syntax import Module
from tilewright.isa.pto.verifier import verify
from tilewright.isa.spec.user_instructions import usages
from tilewright.report import LayerReport, Report
from tilewright.runtime.tensors import Inputs, call_shapes, labels, resolve_inputs

if TYPE_CHECKING:
    from tilewright.compiler.pipeline import Compilation
    from tilewright.golden.pto.call import Host
    from tilewright.golden.pto.interpreter import Interpreter

Dims = Mapping[str, int]


@dataclass(frozen=True)
class Variant:
    """A verified program with its dimensions bound. It compiles once for each machine and options."""

    module: Module
    checked: ir.Function
    _compiled: dict[object, "Compilation"] = field(default_factory=dict, repr=False)

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return tuple(map(_stored, self.checked.inputs, self.checked.input_labels))

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return tuple(map(_stored, self.checked.outputs, self.checked.output_labels))

    def compilation(
        self, machine: Machine, *, allow_host: bool = True, disable: Sequence[str] = ()
    ) -> "Compilation":
        """Every stage, and the compile report as `notes`."""
        from tilewright.compiler.frontends.pto.pipeline import compile_program
        from tilewright.compiler.options import Options

        options = Options.without(disable)
        key = machine.key, machine.arch.name, repr(usages(machine)), allow_host, options
        if key not in self._compiled:
            self._compiled[key] = compile_program(self.checked, machine, options, allow_host=allow_host)
        return self._compiled[key]

    def program(self, machine: Machine, *, allow_host: bool = True, disable: Sequence[str] = ()) -> Program:
        from tilewright.sources.variant_cache import remembered

        first = self.module.at.source
        key = (
            first.path,
            first.text,
            self.module,
            sorted(self.checked.dims.items()),
            [
                (each.input, each.output, each.initial is None or each.initial.tobytes())
                for each in self.checked.carried
            ],
            allow_host,
            sorted(disable),
            usages(machine),
        )
        return remembered(
            machine, key, lambda: self.compilation(machine, allow_host=allow_host, disable=disable).program
        )

    def interpreter(self, arrays: Sequence[Array], host: "Host | None" = None) -> "Interpreter":
        from tilewright.golden.pto.interpreter import Interpreter
        from tilewright.runtime.host import run_host_op

        return Interpreter(self.checked, arrays, host=host or run_host_op)

    def run(self, machine: Machine, inputs: Inputs, seed: int, host: "Host | None" = None) -> Report:
        """On the interpreter."""
        from tilewright.compiler.frontends.pto.rule import macs_of

        interpreter = self.interpreter(resolve_inputs(self.inputs, inputs, seed), host)
        macs, layer = dict.fromkeys(self.checked.ops, 0), None
        for op in interpreter.steps():
            layer = op if op in macs else layer
            if layer and not op.blocks:
                macs[layer] += macs_of(op)
        layers = tuple(
            LayerReport(f"line {op.at.line}", op.name, None, macs[op], op.name == "host")
            for op in self.checked.ops
            if op.results or op.blocks
        )
        named = dict(zip(labels(self.outputs), interpreter.outputs(), strict=True))
        return Report(machine.arch.name, "pto", machine.arch.macs, None, layers, {}, named)

    def reference(self, arrays: Sequence[Array]) -> dict[int, Array]:
        """The interpreter's values, numbered as the compiled program's layers number them."""
        interpreter = self.interpreter(arrays)
        outputs = interpreter.run()
        return dict(
            enumerate([*(interpreter.values[value.name] for value in self.checked.observed), *outputs])
        )


class PtoProgram:
    """Given to `run`, `verify` or `compile` in place of its file, it keeps its variants between calls."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._variants: dict[object, Variant] = {}

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "PtoProgram":
        return cls(read_pto(os.fspath(path)))

    def bind(
        self,
        dims: Dims | None = None,
        inputs: Inputs = None,
        machine: Machine | None = None,
        *,
        state: Mapping[str, str] | None = None,
        stream: bool = False,
    ) -> Variant:
        """Dimensions come from `dims` and the shapes of `inputs`, which must agree, or else from hints.

        A program that calls the instructions of an overlay needs a `machine` that has them.
        """
        bound = dict(dims or {})
        dimensions.check_names(self.module, bound)
        if inputs is not None:
            names = [
                parameter.label or parameter.name.text
                for parameter in dimensions.input_parameters(self.module)
            ]
            shapes = call_shapes(names, inputs, state or (), stream=stream)
            bound = dimensions.from_shapes(self.module, shapes, bound)
        overlay = (machine.key, repr(usages(machine))) if machine and usages(machine) else None
        key = (
            frozenset(dimensions.with_hints(self.module, bound).items()),
            overlay,
            tuple((state or {}).items()),
        )
        if key not in self._variants:
            try:
                checked = with_state(verify(self.module, bound, machine), state or {})
            except Unrunnable as error:
                raise InputError(f"{self.module.at.source.path}: {error}") from None
            self._variants[key] = Variant(self.module, checked)
        return self._variants[key]


def _stored(value: ir.Value, label: str) -> TensorInfo:
    return TensorInfo(value.name, storage(value.type).shape, value.dtype, label)
