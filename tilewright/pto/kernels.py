"""A Python function as a PTO program that can be called."""

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tilewright import api
from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.pto.dimensions import input_parameters
from tilewright.isa.pto.printer import print_module
from tilewright.isa.spec.loader import load_machine
from tilewright.pto.functions import translate
from tilewright.report import Report, Verification
from tilewright.sources.pto_program import Dims, PtoProgram

if TYPE_CHECKING:
    from tilewright.compiler.notes import Note


class Kernel(PtoProgram):
    """Its methods take the input arrays, by position or by name, and the options of their twins in `api`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(translate(function))
        self.function = function
        self.__name__, self.__doc__ = function.__name__, function.__doc__

    def __repr__(self) -> str:
        return f"<kernel {self.module.name}({', '.join(self._inputs)})>"

    @property
    def text(self) -> str:
        """The kernel as a `.pto` file."""
        return print_module(self.module)

    def __call__(self, /, *arrays: Any, **options: Any) -> Any:
        """The only output, or a tuple of them: first the segments that are written, then what is returned."""
        settings = self._settings(api.run, arrays, options, needs_inputs=True)
        if settings.get("on") == "cycle":
            raise InputError(f'the cycle model computes no values; use {self.module.name}.run(on="cycle")')
        report = api.run(self, **settings)
        if report.fault:
            # The interpreter names the line and the values, if the fault is the program's own.
            api.run(self, settings["machine"], on="pto", inputs=settings["inputs"], dims=settings.get("dims"))
            raise InputError(f"{self.module.name}() ended in a {report.fault}")
        outputs = tuple(report.outputs.values())
        return outputs[0] if len(outputs) == 1 else outputs

    def run(self, /, *arrays: Any, **options: Any) -> Report:
        """Without arrays, the inputs are random."""
        return api.run(self, **self._settings(api.run, arrays, options))

    def verify(self, /, *arrays: Any, **options: Any) -> Verification:
        """Compares the interpreter, the golden model and the RTL. Without arrays, the inputs are random."""
        return api.verify(self, **self._settings(api.verify, arrays, options))

    def notes(self, machine: Machine | str | None = None, dims: Dims | None = None) -> Sequence["Note"]:
        """The compile report."""
        chosen = _machine(machine)
        return self.bind(dims, machine=chosen).compilation(chosen).notes

    @property
    def _inputs(self) -> list[str]:
        return [parameter.name.text for parameter in input_parameters(self.module)]

    def _settings(
        self,
        action: Callable[..., Any],
        arrays: Sequence[Any],
        options: dict[str, Any],
        *,
        needs_inputs: bool = False,
    ) -> dict[str, Any]:
        names, called = self._inputs, f"{self.module.name}()"
        takes = f"{called} takes {len(names)} input(s)" + (f": {', '.join(names)}" if names else "")
        if len(arrays) > len(names):
            raise InputError(f"{takes}; {len(arrays)} are given, and a pto.Out parameter takes none")
        inputs, settings = dict(zip(names, arrays, strict=False)), {}
        known = [name for name in inspect.signature(action).parameters if name not in ("source", "inputs")]
        for key, value in options.items():
            if key in names and key not in inputs:
                inputs[key] = value
            elif key in known:
                settings[key] = value
            elif key in names:
                raise InputError(f"{called} is given {quote(key)} twice")
            else:
                raise InputError(
                    f"{called} has no input or option {quote(key)}; {suggest(key, names + known)}"
                )
        missing = [name for name in names if name not in inputs]
        if missing and (inputs or needs_inputs):
            raise InputError(f"{takes}; {quote(missing[0])} is missing")
        return settings | {"machine": _machine(settings.get("machine")), "inputs": inputs or None}


def kernel(function: Callable[..., Any]) -> Kernel:
    """Translates the function now, so it sees the globals as they are now. Raises `InputError`."""
    return Kernel(function)


def _machine(given: Machine | str | None) -> Machine:
    return load_machine() if given is None else given if isinstance(given, Machine) else load_machine(given)
