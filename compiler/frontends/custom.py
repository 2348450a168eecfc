"""A custom operator as its user's kernel, compiled in its place, or as a function on the host."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewright.compiler.frontends.edits import Custom
from tilewright.compiler.frontends.pto.lowering import inline_program
from tilewright.compiler.library.emitter import Emitter, machine_type
from tilewright.compiler.library.floats.elementwise import cast
from tilewright.compiler.refusals import Unrunnable
from tilewright.isa.dtypes import DTYPES, Array, dtype_name
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.pto import dimensions
from tilewright.isa.pto.ir import FLOATS, Function, Type, Value
from tilewright.isa.pto.layouts import storage
from tilewright.isa.pto.syntax import Module
from tilewright.isa.pto.verifier import verify

HOST_KIND = "python"


@dataclass(frozen=True)
class CustomCall:
    """For `verify`. `keys` are what the model's file calls the results, and `types` their declared ones."""

    kernel: Function | None
    operands: tuple[Value | Array, ...]
    results: tuple[Value, ...]
    keys: tuple[Hashable, ...]
    types: tuple[Type, ...]


def call_function(function: Callable[..., Any], name: str, inputs: Sequence[Array]) -> list[Array]:
    """It gets arrays of its own, and gives one array or several."""
    try:
        given = function(*(np.array(array) for array in inputs))
    except Exception as error:
        raise InputError(f"the function for '{name}' raised {type(error).__name__}: {error}") from error
    return [np.asarray(each) for each in (given if isinstance(given, tuple | list) else [given])]


def result_types(custom: Custom, name: str, inputs: Sequence[Type], machine: Machine) -> list[Type]:
    """A function is tried on zeros."""
    if isinstance(custom, Module):
        return [_stored(value) for value in _bound(custom, name, inputs, machine).outputs]
    results = call_function(custom, name, [np.zeros(kind.shape, DTYPES[kind.dtype]) for kind in inputs])
    if odd := [array.dtype for array in results if array.dtype not in DTYPES.values()]:
        raise Unrunnable(f"the function for '{name}' gives {odd[0]}, which is no type of a tensor here")
    return [Type(array.shape, dtype_name(array.dtype)) for array in results]


def lower_custom(
    e: Emitter,
    custom: Custom,
    name: str,
    operands: Sequence[Value],
    results: Sequence[Type],
    keys: Sequence[Hashable],
) -> CustomCall:
    """Floats are cast to and from the kernel's float types."""
    if not isinstance(custom, Module):
        return CustomCall(
            None, (), e.host(HOST_KIND, operands, results, name=name), tuple(keys), tuple(results)
        )
    kernel = _bound(custom, name, [value.type for value in operands], e.machine)
    given = [_stored(value) for value in kernel.outputs]
    if len(given) != len(results):
        raise Unrunnable(
            f"the kernel for '{name}' has {len(given)} output(s), and the operator {len(results)}"
        )
    for at, (own, wanted) in enumerate(zip(given, results, strict=True)):
        _check_fit(name, f"output {at}", own, wanted)
    taken = [_stored(value) for value in kernel.inputs]
    fed = [cast(e, e.reshape(x, kind.shape), kind.dtype) for x, kind in zip(operands, taken, strict=True)]
    known = tuple(x if (data := e.data(x)) is None else data for x in fed)
    return CustomCall(kernel, known, tuple(inline_program(kernel, e, fed)), tuple(keys), tuple(results))


def _bound(module: Module, name: str, inputs: Sequence[Type], machine: Machine) -> Function:
    """The shapes of the inputs bind its dimensions. Leading axes of size 1 may be left out."""
    parameters = dimensions.input_parameters(module)
    if len(parameters) != len(inputs):
        raise Unrunnable(
            f"the kernel for '{name}' has {len(parameters)} input(s), and the operator {len(inputs)}"
        )
    shapes = [
        _with_rank(kind.shape, len(own.type.shape)) for kind, own in zip(inputs, parameters, strict=True)
    ]
    try:
        kernel = verify(module, dimensions.from_shapes(module, shapes, {}), machine)
    except InputError as error:
        raise Unrunnable(f"the kernel for '{name}' does not fit its inputs: {error}") from None
    for at, (own, wanted) in enumerate(zip(kernel.inputs, inputs, strict=True)):
        _check_fit(name, f"input {at}", _stored(own), wanted)
    return kernel


def _with_rank(shape: tuple[int, ...], rank: int) -> tuple[int, ...]:
    while len(shape) > rank and shape[0] == 1:
        shape = shape[1:]
    return (1,) * (rank - len(shape)) + shape


def _stored(value: Value) -> Type:
    return Type(storage(value.type).shape, machine_type(value.dtype))


def _check_fit(name: str, what: str, own: Type, wanted: Type) -> None:
    same_kind = own.dtype == wanted.dtype or {own.dtype, wanted.dtype} <= set(FLOATS)
    if not same_kind or _with_rank(own.shape, 1) != _with_rank(wanted.shape, 1):
        raise Unrunnable(
            f"{what} of the kernel for '{name}' is {own.dtype}{list(own.shape)}, "
            f"but the operator's is {wanted.dtype}{list(wanted.shape)}"
        )
