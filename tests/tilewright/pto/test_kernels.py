"""Python kernels mean what Python and NumPy mean."""

import linecache

import numpy as np
import pytest

import tilewright
from tilewright import pto
from tilewright.isa.pto.parser import parse
from tilewright.isa.pto.signature import signatures

M, N, K = pto.dims("M N K")
Matrix = pto.Tensor[pto.i32, M, N]
OFFSETS = np.arange(7, dtype=np.int32) * 1000


def random(*shape, dtype=np.int32, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-100, 100, shape).astype(dtype)


@pytest.fixture
def check(tiny):
    """The interpreter and the golden model give `expected`, and the kernel's text parses back to it."""

    def compare(kernel, inputs, *expected):
        assert parse(kernel.text) == kernel.module
        for on in ("pto", "golden"):
            outputs = kernel(*inputs, on=on, machine=tiny, allow_host=False)
            for actual, wanted in zip(outputs if len(expected) > 1 else [outputs], expected, strict=True):
                np.testing.assert_array_equal(actual, wanted, strict=True)

    return compare


def arithmetic(a, b):
    return (3 - a * b + (a << 2) - (b >> 1)) ^ (a & 12 | b) ^ ~a, 2 * -a + (5 & b) - 7


def test_operators_on_tensors_and_tiles(check):
    @pto.kernel
    def both(a: Matrix, b: Matrix):
        return *arithmetic(a, b), *arithmetic(pto.load(a), pto.load(b))

    a, b = random(5, 7), random(5, 7, seed=1)
    check(both, [a, b], *arithmetic(a, b) * 2)


def test_comparisons_and_extremes(check):
    @pto.kernel
    def mixed(a: Matrix, b: Matrix):
        x, y = pto.load(a), pto.load(b)
        return pto.TSEL(x <= y, x % 7, abs(y)), pto.TSELS(3 < x, min(x, y, 50), 9), max(0, a, b)

    a, b = random(5, 7), random(5, 7, seed=1)
    least = np.minimum(np.minimum(a, b), 50)
    check(mixed, [a, b], np.where(a <= b, a % 7, abs(b)), np.where(a > 3, least, 9), np.maximum(a, b).clip(0))


def test_products(check):
    @pto.kernel
    def products(a: pto.Tensor["i8", "M", "K"], b: pto.Tensor[np.int8, K, N]):  # noqa: F821
        return a @ b, pto.load(a) @ pto.load(b)

    a, b = random(5, 9, dtype=np.int8), random(9, 3, dtype=np.int8)
    check(products, [a, b], *[a.astype(np.int32) @ b] * 2)


def statistics(x, count):
    total, best, where, previous, current = 0, -1000, -1, 0, 1
    for i in range(count - 1, -1, -1):
        value = x[i]
        if value > best:
            best, where = value, i
        elif -20 < value <= 20 or not value % 5:
            total += value // 3
        else:
            total -= abs(value) if i % 2 else min(value, 4) << 1
        if i + 1 < count and x[i + 1] > value:
            previous, current = current, previous + current
        total += 100 // (value % 3) if value % 3 else (value % 2 or 7)
    return total, best, where, current


@pytest.mark.parametrize("size", [1, 19])
def test_scalar_control_flow_is_pythons(check, size):
    @pto.kernel
    def scan(x: pto.Tensor[pto.i32, N]):
        return statistics(x, x.shape[0])

    x = random(size)
    check(scan, [x], *(np.array([value], np.int32) for value in statistics(x.tolist(), size)))


@pytest.mark.parametrize("count", [0, 3])
def test_tensors_are_carried_and_merged(check, count):
    @pto.kernel
    def repeat(a: Matrix, n: pto.Tensor[pto.i32, 1]):
        t = pto.load(a)  # Dead by the loop, so its other type there does no harm.
        total = a
        for i in range(n[0]):
            t = a * i
            if i == 1:
                total = total + t
            else:
                total -= 1
        return total, a if n[0] else total

    a = random(3, 4)
    check(repeat, [a, np.array([count], np.int32)], a * 2 - 2 if count else a, a)


def test_segments_and_ragged_edges(check):
    @pto.kernel
    def shift(a: pto.In[pto.i32, M, N], state: pto.InOut[pto.i32, M, N], out: pto.Out[pto.i32, M + 1, N]):
        pto.hint(out, align=64)
        for i in range(0, M, 4):
            rows = 4 if i + 4 <= M else M - i
            t = pto.load(a, (i, 0), (rows, N)) + pto.load(state, (i, 0), (4, N), clip=True)
            pto.store(t, state, (i, 0))
        pto.barrier("global", tag="summed")
        pto.store(state * 2, out, at=(1, 0))
        return a + 1

    a, state = random(10, 3), random(10, 3, seed=1)
    check(shift, [a, state], a + state, np.pad((a + state) * 2, ((1, 0), (0, 0))), a + 1)
    assert list(shift.run(a, state, on="pto").outputs) == ["state", "out", "result"]


def test_constants_are_captured(check):
    def make(factors, bias=None):
        @pto.kernel
        def weigh(a: pto.Tensor[pto.i32, M, len(OFFSETS)]):
            with pto.fused():
                for index, factor in enumerate(factors):
                    a = a * factor + index
                if bias is not None:
                    a += bias
            return a + OFFSETS[::-1], OFFSETS[a[0, 0] % 7]

        return weigh

    a = random(2, 7)
    for kernel, wanted in ((make((2, 3)), a * 6 + 1), (make([], np.int32(4)), a + 4)):
        check(kernel, [a], wanted + OFFSETS[::-1], OFFSETS[[wanted[0, 0] % 7]])


def sevens(rows, columns=3):
    return pto.TEXPANDS(7, type=pto.Tile["i32", rows, columns])


@pto.kernel
def scaled_by_rows(x: Matrix, y: Matrix):
    pto.shape_hint(M=2, N=2)
    return x * M + y


def test_an_inlined_kernel_has_dimensions_of_its_own(check):
    @pto.kernel
    def outer(a: pto.Tensor[pto.i32, K, M], b: pto.Tensor[pto.i32, N, M]):
        return scaled_by_rows(a, y=b), sevens(2)

    a = random(5, 3)
    check(outer, [a, a], a * 6, np.full((2, 3), 7, np.int32))
    with pytest.raises(tilewright.InputError, match="axis 0 of 'y' does not suit scaled_by_rows"):
        outer(a, a[:1])
    assert "shape_hint" not in outer.text


def test_an_operation_with_two_results():
    @pto.kernel
    def ranked(a: pto.Tensor[pto.f32, M, 8]):
        values, order = pto.TSORT(pto.load(a), width=8)
        return values, order

    a = random(2, 8, dtype=np.float32)
    values, order = ranked(a)
    np.testing.assert_array_equal(values, np.sort(a), strict=True)
    np.testing.assert_array_equal(order, np.argsort(a, kind="stable"))


def test_written_types(check):
    @pto.kernel
    def widen(a: pto.Tensor[pto.i8, M, N](layout="col")) -> pto.Tensor[pto.i32, M, N]:
        rows = pto.layout_transform(a, layout="row")
        wide: pto.Tensor[pto.i32, a.shape] = pto.cast(rows)
        return wide * wide.shape[1]

    a = random(4, 6, dtype=np.int8)
    check(widen, [a.T], a.astype(np.int32) * 6)


def test_every_operation_is_a_function():
    assert {pto.operation(name).name for name in signatures()} == set(signatures())
    assert all(getattr(pto, name).name == name for name in signatures() if name.isidentifier())
    with pytest.raises(AttributeError, match="did you mean 'TMATMUL'"):
        pto.TMATMULL  # noqa: B018


def test_a_kernel_is_a_program_with_cached_variants(tiny):
    a, b = random(4, 5), random(4, 5, seed=1)
    np.testing.assert_array_equal(scaled_by_rows(y=b, x=a, machine="g2"), a * 4 + b)
    assert scaled_by_rows.bind(inputs=[a, b]) is scaled_by_rows.bind({"M": 4, "N": 5})
    assert tilewright.run(scaled_by_rows, tiny).outputs["result"].shape == (2, 2)
    small, large = (scaled_by_rows.run(on="cycle", machine=tiny, dims={"M": m}).cycles for m in (2, 200))
    assert 0 < small < large
    line = scaled_by_rows.function.__code__.co_firstlineno + 3
    assert {note.line for note in scaled_by_rows.notes(tiny) if note.kind == "lowering"} == {line}


def test_a_notebooks_cell_with_unevaluated_annotations(check, monkeypatch):
    cell = (
        "from __future__ import annotations\n"
        "@pto.kernel\n"
        "def tail(a: pto.Tensor['int32', 'Rows + 1']):\n"
        "    pto.shape_hint(Rows=4, Step=3)\n"
        "    return pto.load(a, (1,), (Rows,)) * Step\n"
    )
    monkeypatch.setitem(linecache.cache, "<cell 1>", (len(cell), None, cell.splitlines(True), "<cell 1>"))
    names = {"pto": pto}
    exec(compile(cell, "<cell 1>", "exec"), names)
    check(names["tail"], [random(5)], random(5)[1:] * 3)
