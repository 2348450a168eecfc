"""Converts inputs from their layouts, and outputs to them."""

from tilewright.compiler.library.emitter import Emitter
from tilewright.isa.pto.ir import Type, Value, dense_strides
from tilewright.isa.pto.layouts import storage


def unpack(e: Emitter, kind: Type, stored: Value) -> Value:
    form = storage(kind)
    strides = dict(zip(form.order, dense_strides(form.shape), strict=True))
    padded = e.read(stored, form.split, 0, [strides[axis] for axis in range(len(strides))])
    return e.read(padded, kind.shape, 0, dense_strides(form.padded))


def pack(e: Emitter, kind: Type, value: Value) -> Value:
    form = storage(kind)
    if form.padded != kind.shape:
        padded = e.variable(form.padded, value.dtype, 0)
        e.write(value, padded, 0, dense_strides(form.padded))
        value = e.settle(padded)
    strides = dense_strides(form.split)
    return e.read(value, form.shape, 0, [strides[axis] for axis in form.order])
