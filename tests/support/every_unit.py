"""A small PTO program that gives work to every unit of a machine."""

from tests.support.pto_checks import program

_INTEGERS = """%sums = conv2d %x, %w {padding=[1, 1, 1, 1], accum_dtype=i32}
%y = scale %sums {multiplier=77, shift=16, dtype=i8}
%spread = conv2d %y, %d {padding=[1, 1, 1, 1], groups=5, accum_dtype=i32}
%total = add %spread, %sums
%peaks = max_pool %y {window=[5, 5], stride=[1, 1], padding=[2, 2, 2, 2]}
"""
_FLOATS = """%product = matmul %a, %b {accum_dtype=f32}
%square = mul %product, %product
"""


def every_unit(machine, height):
    tensors = {"x": f"i8[1, {height}, 5, 3]", "w": "i8[3, 3, 3, 5]", "d": "i8[3, 3, 1, 5]"}
    body = _INTEGERS + "return %total, %peaks"
    if machine.arch.floats:
        tensors |= {"a": "f16[3, 7]", "b": "f16[7, 5]"}
        body = _INTEGERS + _FLOATS + "return %total, %peaks, %square"
    return program(", ".join(f"%{name}: tensor<{kind}>" for name, kind in tensors.items()), body)
