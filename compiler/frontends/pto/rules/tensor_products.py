"""Matrix products and convolutions of tensors: on the array, by byte planes, or in loops."""

from functools import reduce
from itertools import product

from tilewright.compiler.frontends.pto.candidates import Candidate, cheapest
from tilewright.compiler.frontends.pto.rule import Operands, Rule
from tilewright.compiler.library import tensor_forms as forms
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats import convolution, products
from tilewright.compiler.library.integers import cast
from tilewright.compiler.library.products import matmul_by_outer_products
from tilewright.compiler.library.quantized import matrix
from tilewright.compiler.library.quantized.layout import with_rank
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.ir import Op, Value
from tilewright.isa.pto.scalars import Number, weighted_sum

_BY_PLANES = "library, as products of byte planes on the array"
_BY_LOOPS = "loops, adding one product at a time on the vector unit"


def _matmul(e: Emitter, op: Op, operands: Operands) -> Value:
    a, b = (with_rank(e, operands[role], 3) for role in "ab")
    if forms.on_floats(e, op):
        e.note("lowering", "direct" if products.fits_array(a, b) else _BY_LOOPS)
        return e.reshape(products.matmul(e, a, b), op.result.type.shape)
    candidates: dict[str, Candidate] = {"direct": _matmul_on_array}
    if not _are_bytes(a, b):
        candidates = {_BY_PLANES: _matmul_on_array, _BY_LOOPS: _matmul_in_loops}
    sums = cheapest(e, op, [a, b], candidates)
    return cast(e, e.reshape(sums, op.result.type.shape), op.result.type.dtype)


def _matmul_on_array(e: Emitter, op: Op, a: Value, b: Value) -> Value:
    if len(op.result.type.shape) == 3 and a.shape[0] > b.shape[0]:
        # With shared weights, the batch is just more rows.
        a = e.reshape(a, (1, a.shape[0] * a.shape[1], a.shape[2]))
    pairs = _plane_pairs(e, a, b)
    return _weighted(e, [(matrix.matmul(e, x, w, matrix.Arithmetic()), shift) for x, w, shift in pairs])


def _matmul_in_loops(e: Emitter, op: Op, a: Value, b: Value) -> Value:
    return matmul_by_outer_products(e, cast(e, a, "i32"), cast(e, b, "i32"))


def _conv2d(e: Emitter, op: Op, operands: Operands) -> Value:
    x, w = forms.to_nhwc(e, op, operands["x"]), operands["w"]
    if forms.on_floats(e, op):
        e.note("lowering", "direct" if convolution.suits_array(e, x, w) else _BY_LOOPS)
        sums = convolution.conv2d(e, x, w, *forms.slides(op, x, w.shape[:2]), operands.get("bias"))
        return forms.from_nhwc(e, op, sums)
    bias = [cast(e, operands["bias"], "i32")] if "bias" in operands else []
    candidates: dict[str, Candidate] = {"direct" if _are_bytes(x, w) else _BY_PLANES: _conv2d_on_array}
    sums = cheapest(e, op, [x, w, *bias], candidates | {_BY_LOOPS: _conv2d_in_loops})
    return forms.from_nhwc(e, op, cast(e, sums, op.result.type.dtype))


def _conv2d_on_array(e: Emitter, op: Op, x: Value, w: Value, bias: Value | None = None) -> Value:
    slides = forms.slides(op, x, w.shape[:2])
    terms = [
        (matrix.conv2d(e, plane, weights, *slides, matrix.Arithmetic(bias=None if shift else bias)), shift)
        for plane, weights, shift in _plane_pairs(e, x, w)
    ]
    return _weighted(e, terms)


def _conv2d_in_loops(e: Emitter, op: Op, x: Value, w: Value, bias: Value | None = None) -> Value:
    (kh, kw, depth, outputs), groups = w.shape, op.attributes["groups"]
    rows, columns = forms.slides(op, x, (kh, kw))
    read_tap, w = forms.tap_reader(e, cast(e, x, "i32"), rows, columns, 0, depth), cast(e, w, "i32")
    pixels = x.shape[0] * rows.positions * columns.positions

    def term(ky: Number, kx: Number, channel: Number) -> Value:
        offset = weighted_sum((ky, kw * depth * outputs), (kx, depth * outputs), (channel, outputs))
        weights = e.read(w, (1, groups, outputs // groups), offset)
        return e.elementwise("mul", e.reshape(read_tap(ky, kx, channel), (pixels, groups, 1)), weights)

    zeros = e.variable((pixels, groups, outputs // groups), "i32", 0)
    sums = forms.fold_in_loops(e, "add", zeros, [kh, kw, depth], term)
    sums = e.reshape(sums, (x.shape[0], rows.positions, columns.positions, outputs))
    return e.elementwise("add", sums, with_rank(e, bias, 4)) if bias else sums


def _are_bytes(*factors: Value) -> bool:
    return all(item_bytes(factor.dtype) == 1 for factor in factors)


def _plane_pairs(e: Emitter, a: Value, b: Value) -> list[tuple[Value, Value, int]]:
    """The pairs of bytes whose products reach the low 32 bits, each with its shift."""

    def planes(x: Value) -> list[tuple[Value, int]]:
        top = 8 * item_bytes(x.dtype) - 8
        return [
            (cast(e, e.elementwise("shr", x, at) if at else x, f"{x.dtype[0]}8" if at == top else "u8"), at)
            for at in range(0, top + 1, 8)
        ]

    return [(x, w, i + j) for (x, i), (w, j) in product(planes(a), planes(b)) if i + j < 32]


def _weighted(e: Emitter, terms: list[tuple[Value, int]]) -> Value:
    def add(total: Value, term: tuple[Value, int]) -> Value:
        return e.elementwise("add", e.elementwise("shl", *term), total)

    return reduce(add, terms[1:], terms[0][0])


RULES: dict[str, Rule] = {"matmul": _matmul, "batch_matmul": _matmul, "conv2d": _conv2d}
