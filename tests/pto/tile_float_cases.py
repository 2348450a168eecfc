"""Batches of float tile operations, on data that makes ties, cancellation, overflow and subnormals."""

from itertools import product

import numpy as np

from tests.pto.elementwise_cases import GROUPS, build, edge_values, make_inputs, random_values
from tests.pto.tile_sheet import ROUND, Sheet
from tests.support.pto_checks import assert_compiles_right, program
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.pto.ir import NUMBERS


class Batch(Sheet):
    """Its results are held against the interpreter's. With `every`, only one use in so many is kept."""

    def __init__(self, seed=0, every=1):
        super().__init__(seed)
        self.every = every

    def use(self, text, results=1):
        self.expect(text, *[None] * results)

    def some(self, *choices):
        combinations = list(product(*choices))
        return [combinations[index] for index in self.rng.permutation(len(combinations))[:: self.every]]

    def edgy(self, dtype, *shape):
        return random_values(self.rng, dtype, shape)

    def sparse(self, dtype, *shape, exponents=(-8, 8)):
        """Few bits are set, so that sums and products often tie."""
        low, high = (2.0 ** -self.rng.integers(1, 25, shape) for _ in range(2))
        sizes = (1 + self.rng.choice([-1, 0, 1], shape) * low + high) * 2.0 ** self.rng.integers(
            *exponents, shape
        )
        with np.errstate(over="ignore"):
            return (sizes * self.rng.choice([-1, 1], shape)).astype(DTYPES[dtype])

    def run(self, machine, **options):
        return assert_compiles_right(self.source(), machine, *self.inputs, **options)


def check_group(group, dtype, shape, machine, **options):
    inputs = make_inputs(dtype, shape)
    return assert_compiles_right(build(GROUPS[group](dtype), inputs), machine, *inputs.values(), **options)


def _exponents(dtype):
    return (-25, 16) if dtype == "f16" else (-150, 128)


def multiply_adds(batch, dtype, count=150):
    a, b = (
        np.concatenate([batch.sparse(dtype, 2, count), batch.sparse(dtype, 2, count, exponents=halved)])
        for halved in [tuple(end // 2 - 2 for end in _exponents(dtype))] * 2
    )
    with np.errstate(all="ignore"):
        exact = a.astype(np.float64) * b.astype(np.float64)
        cancelling = (-exact).astype(a.dtype)
        near = (exact * batch.sparse("f32", *a.shape, exponents=(-60, 30))).astype(a.dtype)
    edges = [grid.reshape(1, -1) for grid in np.meshgrid(*[edge_values(dtype)] * 3)]
    edges = [grid[:, :: 1 if batch.every == 1 else 13] for grid in edges]
    rest = [batch.edgy(dtype, 1, count) for _ in range(3)]
    sides = zip((a, b, cancelling), (a, b, near), rest, edges, strict=True)
    tiles = [batch.tile(np.concatenate([part.ravel() for part in parts])[None]) for parts in sides]
    batch.use(f"TFMA {', '.join(tiles)}")


def conversions(batch, dtype):
    numbers = {kind: batch.edgy(kind, 3, 23) for kind in NUMBERS}
    numbers[dtype] = np.concatenate([numbers[dtype], batch.sparse(dtype, 3, 23, exponents=(-26, 34))])
    tiles = {kind: batch.tile(array) for kind, array in numbers.items()}
    pairs = [(dtype, kind) for kind in NUMBERS] + [(kind, dtype) for kind in NUMBERS if kind[0] in "iu"]
    for (source, target), mode, sat in batch.some(pairs, ROUND, (0, 1)):
        batch.use(
            f"TCVT {tiles[source]} {{rmode={mode}, sat={sat}}} : tile<{target}{list(numbers[source].shape)}>"
        )


def products(batch, dtype):
    other = {"f16": "bf16", "bf16": "f32", "f32": "f16"}[dtype]
    stems = [("TMATMUL", 5), ("TGEMV", 1)] + [("TMATMUL_MX", 3), ("TGEMV_MX", 1)] * (dtype != "f32")
    for (stem, rows), ending in product(stems, ("", "_BIAS", "_ACC")):
        for (right,) in batch.some((dtype, other)[: 1 if "MX" in stem else 2]):
            depth, columns = batch.sizes(2, 2, 20)
            a, b = batch.sparse(dtype, rows, depth), batch.sparse(right, depth, columns)
            a[rows // 2 + 1 :], b[:, :1] = (
                batch.edgy(dtype, rows, depth)[rows // 2 + 1 :],
                batch.edgy(right, depth, 1),
            )
            extra = batch.tile(batch.edgy("f32", rows if ending == "_ACC" else 1, columns))
            tiles = (
                [extra] * (ending == "_ACC") + [batch.tile(a), batch.tile(b)] + [extra] * (ending == "_BIAS")
            )
            batch.use(f"{stem}{ending} {', '.join(tiles)}")


def post_processes(batch, dtype):
    """A factor of 1 on the left makes the sums whatever is on the right."""
    rows = [batch.edgy("f32", 1, 60), batch.sparse("f32", 1, 60, exponents=(-4, 10))]
    rows += [batch.sparse("f32", 1, 60, exponents=_exponents(dtype)), np.float32([np.arange(-9, 9) / 2])]
    floats = f"TGEMV {batch.tile(np.float32([[1]]))}, {batch.tile(np.concatenate(rows, 1))}"
    zeros = f"{batch.tile(np.int8([[0]]))}, {batch.tile(np.zeros((1, 90), np.int8))}"
    whole = f"TGEMV_ACC {batch.tile(batch.edgy('i32', 1, 90))}, {zeros}"
    forms = [(floats, dtype), (floats, "i8") if dtype == "f32" else (whole, dtype)]
    factors = ["relu=true", "scale=0.3, slope=-3e-38", "scale=1.5", "scale=3e30, slope=0.001"]
    for (use, result), given, mode in batch.some(forms, factors, ROUND):
        offset = ", offset=-7" * (result == "i8")
        batch.use(f"{use} {{dtype={result}, {given}, rmode={mode}, sat={batch.rng.integers(2)}{offset}}}")


def quantisation(batch, _dtype):
    rows = [batch.edgy("f32", 2, 40), batch.sparse("f32", 3, 40, exponents=(-4, 50))]
    a = batch.tile(np.concatenate([*rows, np.float32([np.arange(-20, 20) / 4])]))
    every = {kind: batch.tile(np.arange(256).astype(DTYPES[kind])[None]) for kind in ("i8", "u8")}
    for mode, factor, (kind, zero) in batch.some(ROUND, (1.0, 0.3, 1e-44, 3e38), [("i8", -3), ("u8", 129)]):
        given = f"multiplier={factor}, zero={zero}, rmode={mode}"
        batch.use(f"TQUANT {a} {{{given}, sat={batch.rng.integers(2)}}} : tile<{kind}[6, 40]>")
        batch.use(f"TDEQUANT {every[kind]} {{{given}}}")


def in_order(row, down):
    with np.errstate(invalid="ignore"):
        return row[:, np.argsort(row[0].astype(np.float64) * (-1 if down else 1), kind="stable")]


def sorts(batch, dtype):
    a = batch.tile(batch.edgy(dtype, 3, 70))
    for width, down in batch.some((1, 5, 32, 64), (0, 1)):
        batch.use(f"TSORT {a} {{width={width}, down={down}}}", 2)
    for sizes, down in batch.some([(1, 1), (37, 11), (3, 64)], (0, 1)) if dtype != "bf16" else ():
        rows = [batch.tile(in_order(batch.edgy(dtype, 1, size), down)) for size in sizes]
        batch.use(f"TMRGSORT {', '.join(rows)} {{down={down}}}")


def partials_and_fills(batch, dtype):
    a, b = batch.tile(batch.edgy(dtype, 7, 9)), batch.tile(batch.edgy(dtype, 5, 6))
    for name in ("ADD", "MUL", "MAX", "MIN"):
        for (operands,) in batch.some((f"{a}, {b}", f"{b}, {a}", f"{a}, {a}")):
            batch.use(f"TPART{name} {operands}")
    batch.use(f"TFILLPAD {b} {{scalar={batch.scalar(-2051)}}} : tile<{dtype}[8, 8]>")
    batch.use(f"TTRI {{k={batch.scalar(1)}}} : tile<{dtype}[3, 5]>")


FAMILIES = [multiply_adds, conversions, products, post_processes, quantisation, sorts, partials_and_fills]
#: TQUANT and TDEQUANT take only f32.
CASES = [
    (add, dtype)
    for add in FAMILIES
    for dtype in ("f16", "bf16", "f32")
    if add != quantisation or dtype == "f32"
]


def control():
    """Operations that are loops themselves, within a loop and a choice, and with run-time scalars."""
    source = program(
        "%m: tensor<f16[4, 6]>, %w: tensor<f16[6, 6]>, %k: tensor<i32[1]>",
        """
        %n = element %k
        %weights = TLOAD %w : tile<f16[6, 6]>
        %first = TEXPANDS {scalar=%n} : tile<f32[1, 6]>
        %last = loop %i = 0 to %n carry (%sums = %first) {
          %row = TLOAD %m {at=[%i, 0]} : tile<f16[1, 6]>
          %chosen = if %i % 2 == 0 {
            %sorted, %places = TSORT %row {down=true}
            yield %sorted
          } else {
            %rest = TREMS %row {scalar=%i + %n - 3}
            %grown = TEXP %rest
            yield %grown
          }
          %next = TGEMV_ACC %sums, %chosen, %weights
          yield %next
        }
        return %last
        """,
    )
    rng = np.random.default_rng(0)
    return source, [*(rng.normal(0, 9, (rows, 6)).astype(np.float16) for rows in (4, 6)), np.int32([4])]


def legal_data(name, port):
    """Rising values, predicates, and indices of rows, or byte offsets for an operation on memory."""
    numbers = np.arange(np.prod(port.shape, dtype=int)).reshape(port.shape)
    if "idx" in port.label:
        return (numbers // port.shape[-1] * (4 if name[0] == "M" else 1)).astype(DTYPES[port.dtype])
    return (numbers % 2 if port.dtype == "pred" else numbers / 3 - 2).astype(DTYPES[port.dtype])
