"""Binds the symbolic dimensions of a model's inputs, and checks the shapes that it declares."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnx

from tilewright.compiler.frontends.groups.graph import Tensor
from tilewright.compiler.frontends.onnx.initializers import check_size
from tilewright.compiler.frontends.onnx.types import HELD_AS, NAMES, numpy_type
from tilewright.compiler.refusals import Malformed, Unrunnable

#: From the inputs' names to the shapes of the arrays that are given for them. A state may have none.
Shapes = Callable[[Sequence[str]], Sequence[tuple[int, ...] | None]]


def bind_inputs(
    inputs: Sequence[onnx.ValueInfoProto], dims: Mapping[str, int], given_shapes: Shapes | None
) -> list[Tensor]:
    """By `dims`, and by the arrays that are given. A nameless dimension is `INPUT.AXIS`."""
    shapes = given_shapes([info.name for info in inputs]) if given_shapes else None
    declared = [_declared(info, shapes[at] if shapes else None) for at, info in enumerate(inputs)]
    symbols = list(dict.fromkeys(size for shape in declared for size in shape if isinstance(size, str)))
    for name, size in dims.items():
        if name not in symbols:
            raise Unrunnable(
                f"it has no dimension '{name}'; its open ones are: {', '.join(symbols) or 'none'}"
            )
        if size < 0:
            raise Unrunnable(f"the dimension '{name}' must not be negative, but is {size}")
    bound, sources = dict(dims), dict.fromkeys(dims, "--dim")
    for info, wanted, given in zip(inputs, declared, shapes or (), strict=False):
        if given is None:
            continue
        if len(given) != len(wanted):
            raise Unrunnable(f"input '{info.name}' must have the shape {wanted}, not {list(given)}")
        for symbol, size in zip(wanted, given, strict=True):
            if isinstance(symbol, str) and bound.setdefault(symbol, size) != size:
                raise Unrunnable(
                    f"the dimension '{symbol}' is {bound[symbol]} by {sources[symbol]}, "
                    f"but {size} in input '{info.name}'"
                )
            sources.setdefault(str(symbol), f"input '{info.name}'")
    if unbound := [name for name in symbols if name not in bound]:
        flags = " ".join(f"--dim {name}=N" for name in unbound)
        raise Unrunnable(f"no size is bound to the dimension {', '.join(map(repr, unbound))}; give {flags}")
    return [
        _tensor(info, tuple(bound[size] if isinstance(size, str) else size for size in shape))
        for info, shape in zip(inputs, declared, strict=True)
    ]


def contradictions(graph: onnx.GraphProto, tensors: Mapping[str, Tensor]) -> list[str]:
    """The outputs, then the inner tensors, whose declared rank or fixed sizes are not what they come to."""
    found = {}
    for info in (*graph.output, *graph.value_info):
        if info.name in tensors and info.type.tensor_type.HasField("shape"):
            declared, shape = _declared(info, None), tensors[info.name].shape
            sizes = zip(declared, shape, strict=False)
            if len(declared) != len(shape) or any(isinstance(a, int) and a != b for a, b in sizes):
                text = ", ".join(map(str, declared))
                found[info.name] = f"'{info.name}' is declared as [{text}], but comes to {list(shape)}"
    return list(found.values())


def _declared(info: onnx.ValueInfoProto, given: tuple[int, ...] | None) -> list[int | str]:
    if not info.type.HasField("tensor_type"):
        raise Unrunnable(f"input '{info.name}' is no tensor, and only tensors are supported")
    if not info.type.tensor_type.HasField("shape"):
        if given is None:
            raise Unrunnable(f"input '{info.name}' declares no shape; give an array for it with --input")
        return list(given)
    return [
        size.dim_value
        if size.HasField("dim_value") and size.dim_value >= 0
        else size.dim_param or f"{info.name}.{axis}"
        for axis, size in enumerate(info.type.tensor_type.shape.dim)
    ]


def _tensor(info: onnx.ValueInfoProto, shape: tuple[int, ...]) -> Tensor:
    dtype = NAMES.get(info.type.tensor_type.elem_type)
    if dtype is None:
        raise Malformed(f"input '{info.name}' has the unknown type {info.type.tensor_type.elem_type}")
    if dtype not in HELD_AS:
        raise Unrunnable(f"input '{info.name}' has the unsupported type {dtype}")
    check_size(info.name, shape)
    return Tensor(info.name, shape, dtype, np.zeros(shape, numpy_type(dtype)) if 0 in shape else None)
