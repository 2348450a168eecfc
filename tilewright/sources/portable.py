"""Programs that carry their PTO, so that another machine can compile them again."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tilewright.compiler.frontends.imported import described
from tilewright.isa.binary.checks import ProgramError
from tilewright.isa.binary.embedded_pto import Facts, pack_pto, unpack_pto
from tilewright.isa.binary.program import Program, TensorInfo
from tilewright.isa.diagnostics import quote
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.errors import InputError, SourceError
from tilewright.isa.machine import Machine
from tilewright.isa.pto.parser import parse
from tilewright.isa.pto.printer import print_module
from tilewright.isa.spec.loader import load_machine
from tilewright.isa.spec.user_instructions import usages
from tilewright.sources.model import Model
from tilewright.sources.pto_program import PtoProgram, Variant
from tilewright.sources.variant_cache import remembered

log = logging.getLogger(__name__)


def portable_pto(source: Variant | Model, machine: Machine, disable: Sequence[str] = ()) -> bytes:
    """For `Program.pto`. Of `machine`, only whether it has floats plays a part."""
    if isinstance(source, Variant):
        return pack_pto(_text_of(source), Facts(dims=dict(sorted(source.checked.dims.items()))))
    from tilewright.isa.pto.unparser import unparse

    # A front end sizes the blocks of a few float operators, and must not do so for this machine.
    imported = source.imported(load_machine(settings=[f"float={machine.arch.floats:d}"]), disable=disable)
    narrowed = next((layer.narrowed for layer in imported.function.layers if layer.narrowed), "")
    facts = Facts.model_validate({"narrowed": narrowed, "spans": imported.spans, "aliases": imported.aliases})
    return pack_pto(print_module(unparse(imported.function, every_layer=True)), facts)


@dataclass(frozen=True)
class Carried:
    """The PTO in a `.twx` file, which `path` names in errors. It is unpacked only when it is needed."""

    packed: bytes
    path: str

    def variant(self, machine: Machine) -> Variant:
        program, facts = self._unpacked
        with self._blamed():
            variant = program.bind(facts.dims, None, machine)
            if len(facts.spans) > len(variant.inputs) or not all(map(_holds, variant.inputs, facts.spans)):
                raise ProgramError("gives its inputs impossible ranges")
            if len(facts.aliases) > len(variant.inputs):
                raise ProgramError("names more inputs than it has")
        return variant

    def inputs(self, machine: Machine) -> tuple[TensorInfo, ...]:
        return self._described(self.variant(machine).inputs)

    def program(self, machine: Machine, *, allow_host: bool = True) -> Program:
        def compile_it() -> Program:
            program = self.variant(machine).compilation(machine, allow_host=allow_host).program
            layers = tuple(replace(layer, narrowed=self._unpacked[1].narrowed) for layer in program.layers)
            return replace(program, inputs=self._described(program.inputs), layers=layers)

        key = "carried", hashlib.sha256(self.packed).hexdigest(), self.path, allow_host, usages(machine)
        return replace(remembered(machine, key, compile_it), pto=self.packed)

    def _described(self, inputs: tuple[TensorInfo, ...]) -> tuple[TensorInfo, ...]:
        facts = self._unpacked[1]
        return described(inputs, facts.spans, facts.aliases)

    @cached_property
    def _unpacked(self) -> tuple[PtoProgram, Facts]:
        with self._blamed():
            text, facts = unpack_pto(self.packed)
            return PtoProgram(parse(text, f"{self.path} (its PTO)")), facts

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except ProgramError as error:
            raise InputError(f"{self.path}: the PTO that it carries {error}; compile it again") from None
        except InputError as error:
            raise InputError(f"{self.path}: the PTO that it carries is refused: {error}") from None


def recompiled(packed: bytes, built_for: str, machine: Machine, path: str, *, allow_host: bool) -> Program:
    message = "%s was built for another machine (%s); recompiling the PTO that it carries for %s"
    log.warning(message, path, quote(built_for), quote(machine.arch.name))
    return Carried(packed, path).program(machine, allow_host=allow_host)


def _text_of(variant: Variant) -> str:
    """As it was written if it was text, so that layers and messages keep their line numbers."""
    text = variant.module.at.source.text
    try:
        return text if parse(text) == variant.module else print_module(variant.module)
    except SourceError:
        return print_module(variant.module)


def _holds(tensor: TensorInfo, span: tuple[int, int] | None) -> bool:
    dtype = np.dtype(DTYPES[tensor.dtype])
    if span is None or dtype.kind not in "iu":
        return True
    return bool(np.iinfo(dtype).min <= span[0] <= span[1] <= np.iinfo(dtype).max)
