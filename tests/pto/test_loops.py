"""Loops of tiles: pipelined, dealt to the cores, split to fit, and with sizes known only at run time."""

import numpy as np
import pytest

import tilewright
from tests.support.paths import PTO_EXAMPLES
from tests.support.pto_checks import assert_compiles_right, interpret, notes, program, refusal
from tests.support.tiers import sampled
from tilewright import pto
from tilewright.golden.timing import repeats
from tilewright.isa.pto.parser import parse

GEMM = tilewright.PtoProgram.read(PTO_EXAMPLES / "blocked_gemm.pto")
ROWS = "%a: tensor<i32[12, 8]>, %n: tensor<i32[1]>, %c: out segment<i32[12, 8]>"
RANDOM = np.random.default_rng(0)


def cube(side, *tiles):
    return dict(zip(("M", "N", "K", "BM", "BN", "BK"), (side, side, side, *tiles), strict=True))


def ints(*values):
    return np.array(values, np.int32)


def rows():
    return np.arange(96, dtype=np.int32).reshape(12, 8)


def texts(source, machine, **dims):
    return [note.text for note in notes(source, machine, **dims)]


@pytest.mark.parametrize("disable", [(), ("unrolling",), ("pipelining",), ("splitting",), ("all",)])
@pytest.mark.parametrize("arch", ["g1", "g3"])
def test_a_looped_product_is_numpy_s(arch, disable):
    a, b = RANDOM.integers(-128, 128, (2, 120, 120), np.int8)
    dims = {"BM": 20, "BN": 40, "BK": 24}
    report = tilewright.run(GEMM, tilewright.load_machine(arch), inputs=[a, b], dims=dims, disable=disable)
    np.testing.assert_array_equal(report.outputs["c"], a.astype(np.int32) @ b)


def test_pipelining_and_unrolling_each_save_cycles(g2):
    def cycles(*disable):
        return tilewright.run(GEMM, g2, on="cycle", disable=disable).cycles

    assert cycles() < cycles("unrolling") < cycles("unrolling", "pipelining")


@pytest.mark.parametrize(
    "dims",
    [
        cube(384, 96, 96, 96),
        cube(448, 112, 112, 112),
        cube(384, 192, 192, 192),
        cube(512, 256, 128, 512),
        cube(480, 240, 240, 240),
    ],
    ids=str,
)
def test_any_large_tiles_keep_the_array_busy(g2, dims):
    assert tilewright.run(GEMM, g2, on="cycle", dims=dims).utilization >= 0.8


@pytest.mark.parametrize("count", [0, 1, 2, 5, 12])
@pytest.mark.parametrize("heading", ["", "parallel", "stages 3", "parallel stages 2"])
def test_any_count_of_rounds(g3, heading, count):
    body = f"""
      %last = element %n {{at=[0]}}
      loop %i = 0 to min(%last, 12) {heading} {{
        %x = TLOAD %a {{at=[%i, 0]}} : tile<i32[1, 8]>
        %y = TMULS %x {{scalar=3}}
        TSTORE %y, %c {{at=[%i, 0]}}
      }}"""
    (result,) = assert_compiles_right(program(ROWS, body), g3, rows(), ints(count)).outputs.values()
    np.testing.assert_array_equal(result, 3 * rows() * (np.arange(12) < count)[:, None])


def test_a_parallel_loop_uses_the_cores(g2, g3):
    assert f"parallel, on {g3.arch.cores} cores" in texts(GEMM, g3, **cube(512, 64, 64, 64))
    assert not any("parallel" in text for text in texts(GEMM, g2))


@pytest.mark.parametrize(
    ("load", "store", "words"),
    [
        ("%a {at=[%i, 0]}", "[0, 0]", "writes an element of %c that iteration 0 writes"),
        ("%c {at=[%i + 1, 0]}", "[%i, 0]", "writes an element of %c that iteration 0 reads"),
        ("%a {at=[%i, 0]}", "[%k, 0]", "as far as can be known before a run"),
    ],
)
def test_iterations_that_conflict_are_refused(load, store, words):
    body = f"""
      %k = element %n {{at=[0]}}
      loop %i = 0 to 8 parallel {{
        %x = TLOAD {load} : tile<i32[1, 8]>
        TSTORE %x, %c {{at={store}}}
        barrier
      }}"""
    assert words in str(refusal(program(ROWS, body)))


def test_a_parallel_loop_carries_nothing():
    body = """
      %zero = TEXPANDS {scalar=0} : tile<i32[1, 8]>
      %sum = loop %i = 0 to 8 parallel carry (%x = %zero) {
        yield %x
      }"""
    assert "parallel" in str(refusal(program(ROWS, body)))


def test_stages_that_cannot_fit_name_the_line_and_the_bytes(g2):
    body = """loop %i = 0 to 4096 step 256 stages 8 {
        %x = TLOAD %a {at=[%i, 0]} : tile<i8[256, 256]>
        TSTORE %x, %c {at=[%i, 0]}
      }"""
    error = str(
        refusal(program("%a: tensor<i8[4096, 256]>, %c: out segment<i8[4096, 256]>", body), machine=g2)
    )
    assert error.startswith("test.pto:3:") and "524,288 bytes" in error


@pto.kernel
def doubled(a: pto.Tensor[pto.f16, 12, 8], c: pto.Out[pto.f16, 12, 8]):
    for i in pto.parallel(0, 12, 2):
        for j in pto.loop(2, stages=2):
            x = pto.load(a, at=(i, 4 * j), shape=(2, 4))
            pto.store(pto.gelu(x) + x, c, at=(i, 4 * j))


def test_python_has_the_same_loops_and_gelu_keeps_a_tile_a_tile(g2f):
    assert "step 2 parallel {" in doubled.text and "stages 2 {" in doubled.text and "TADD" in doubled.text
    assert_compiles_right(doubled, g2f)


EPILOGUES = {
    "a bias and a shift": """
        %bias = TLOAD %v {at=[0, 0]} : tile<i32[1, 104]>
        %biased = TCOLEXPANDADD %sum, %bias
        %out = TSHRS %biased {scalar=2}""",
    "an update in place": """
        %old = TLOAD %c {at=[%i, 0]} : tile<i32[100, 104]>
        %out = TADD %old, %sum""",
    "a row's peak": """
        %peak = TROWMAX %sum
        %out = TROWEXPANDSUB %sum, %peak""",
    "rows that another piece writes": """
        %old = TLOAD %c {at=[50, 0]} : tile<i32[100, 104]>
        %out = TADD %old, %sum""",
}


@pytest.mark.parametrize("name", EPILOGUES)
def test_large_tiles_are_split_only_where_the_pieces_are_independent(g1, name):
    parameters = "%a: tensor<i8[200, 600]>, %b: tensor<i8[104, 600]>, %v: tensor<i32[1, 104]>"
    source = program(
        parameters + ", %c: inout segment<i32[200, 104]>",
        f"""loop %i = 0 to 200 step 100 {{
          %zero = TEXPANDS {{scalar=1}} : tile<i32[100, 104]>
          %sum = loop %k = 0 to 600 step 300 carry (%acc = %zero) {{
            %x = TLOAD %a {{at=[%i, %k]}} : tile<i8[100, 300]>
            %y = TLOAD %b {{at=[0, %k]}} : tile<i8[104, 300]>
            %next = TMATMUL_ACC %acc, %x, %y {{transpose_b=true}}
            yield %next
          }}{EPILOGUES[name]}
          TSTORE %out, %c {{at=[%i, 0]}}
          barrier
        }}""",
    )
    assert_compiles_right(source, g1)
    is_split = any("columns in pieces" in text for text in texts(source, g1))
    assert is_split == (name in ("a bias and a shift", "an update in place"))


@pytest.mark.parametrize("kind", ["tile", "tensor"])
@pytest.mark.parametrize("sizes", [(0, 8), (1, 1), (5, 3), (12, 8)])
def test_sizes_at_run_time(g2, kind, sizes):
    load, add, store = ("TLOAD", "TADD", "TSTORE") if kind == "tile" else ("read", "add", "write")
    source = program(
        ROWS.replace("[1]", "[2]"),
        f"""%h = element %n {{at=[0]}}
        %w = element %n {{at=[1]}}
        %x = {load} %a {{sizes=[%h, %w], fill=-1}} : {kind}<i32[12, 8]>
        %y = {add} %x, %x
        {store} %y, %c {{sizes=[%h, %w]}}
        return %x""",
    )
    inside = (np.arange(12)[:, None] < sizes[0]) & (np.arange(8) < sizes[1])
    stored, loaded = assert_compiles_right(source, g2, rows(), ints(*sizes)).outputs.values()
    np.testing.assert_array_equal(stored, np.where(inside, 2 * rows(), 0))
    np.testing.assert_array_equal(loaded, np.where(inside, rows(), -1))
    assert "check_failed" in str(tilewright.run(source, g2, inputs=[rows(), ints(13, 8)]).fault)


def test_take_by_indices_at_run_time(g2):
    source = program("%x: tensor<i8[300, 128]>, %i: tensor<i32[64]>", "%y = take %x, %i\nreturn %y")
    x, indices = RANDOM.integers(-128, 128, (300, 128), np.int8), RANDOM.integers(0, 300, 64, np.int32)
    (result,) = assert_compiles_right(source, g2, x, indices).outputs.values()
    np.testing.assert_array_equal(result, x[indices])
    indices[40] = 300
    assert "check_failed" in str(tilewright.run(source, g2, inputs=[x, indices]).fault)


@pytest.mark.parametrize("turned", ["a", "b", "ab"])
def test_transposed_factors(g1, turned):
    a, b = RANDOM.integers(-128, 128, (5, 19), np.int8), RANDOM.integers(-128, 128, (19, 7), np.int8)
    given = [x.T.copy() if role in turned else x for role, x in zip("ab", (a, b), strict=True)]
    flags = ", ".join(f"transpose_{role}=true" for role in turned)
    source = program(
        ", ".join(f"%{role}: tensor<i8{list(x.shape)}>" for role, x in zip("ab", given, strict=True)),
        f"%c = matmul %a, %b {{accum_dtype=i32, {flags}}}\nreturn %c",
    )
    assert_compiles_right(source, g1, *given)
    np.testing.assert_array_equal(interpret(source, *given)[0], a.astype(np.int32) @ b)


@pytest.mark.parametrize("seed", sampled(range(60), 6))
def test_products_of_any_tiles_keep_their_bits(tiny, seed):
    random = np.random.default_rng(seed)
    tiles, counts = random.integers(1, 70, 3).tolist(), random.integers(1, 4, 3).tolist()
    dims = dict(zip(("BM", "BN", "BK"), tiles, strict=True))
    dims |= {name: tile * count for name, tile, count in zip("MNK", tiles, counts, strict=True)}
    text = (PTO_EXAMPLES / "blocked_gemm.pto").read_text()
    if seed % 2:
        text = text.replace("i8", "f16").replace("i32", "f32")
    if seed % 3 == 0:
        text = (
            text.replace("[K, N]", "[N, K]").replace("[%k, %j]", "[%j, %k]").replace("[BK, BN]", "[BN, BK]")
        )
        text = text.replace("%x, %y", "%x, %y {transpose_b=true}")
    assert_compiles_right(tilewright.PtoProgram(parse(text)), tiny, dims=dims)


def test_a_float_loop_is_one_product_on_the_array(g2f):
    text = (PTO_EXAMPLES / "blocked_gemm.pto").read_text().replace("i8", "f16").replace("i32", "f32")
    # Floats take two cycles for each of the array's MACs.
    assert tilewright.run(tilewright.PtoProgram(parse(text)), g2f, on="cycle").utilization > 0.4


def test_steady_iterations_are_counted_as_if_replayed(g2, monkeypatch):
    compiled = tilewright.compile(GEMM, g2, dims=cube(768, 64, 64, 128))
    exact = tilewright.run(compiled, g2, on="cycle")
    monkeypatch.setattr(repeats, "EXACT_CYCLES", 0)
    skips, skipped = [], repeats.Repeats.skipped
    monkeypatch.setattr(repeats.Repeats, "skipped", lambda *given: skips.append(skipped(*given)) or skips[-1])
    counted = tilewright.run(compiled, g2, on="cycle")
    assert sum(skips) > exact.counters["instructions"] / 2
    assert counted.counters == pytest.approx(exact.counters, abs=exact.cycles / 1000)
    assert all(
        counted.counters[name] == exact.counters[name] for name in ("instructions", "mac_busy", "load_bytes")
    )


# It does not commute with the sum, so the order of `k` shows.
MIXED = "TXORS %new {scalar=%k}"


def summed_in_memory(order, kind="out", place="%i, %j", sizes=(12, 10, 9), tiles=(4, 5, 3), last=MIXED):
    """A product whose sums are loaded and stored for each step of `k`, with its loops in that order."""
    (m, n, k), (bm, bn, bk) = sizes, tiles
    headings = {
        name: f"loop %{name} = 0 to {size} step {tile} {{"
        for name, size, tile in zip("ijk", sizes, tiles, strict=True)
    }
    body = f"""
        %x = TLOAD %a {{at=[%i, %k]}} : tile<i8[{bm}, {bk}]>
        %y = TLOAD %b {{at=[%k, %j]}} : tile<i8[{bk}, {bn}]>
        %old = TLOAD %c {{at=[{place}]}} : tile<i32[{bm}, {bn}]>
        %new = TMATMUL_ACC %old, %x, %y
        %odd = {last}
        TSTORE %odd, %c {{at=[{place}]}}
        barrier
    """
    return program(
        f"%a: tensor<i8[{m}, {k}]>, %b: tensor<i8[{k}, {n}]>, %c: {kind} segment<i32[{m}, {n}]>",
        "\n".join([*map(headings.get, order), body, *"}}}"]),
    )


@pytest.mark.parametrize("order", ["ijk", "ikj", "kij", "kji"])
@pytest.mark.parametrize("kind", ["out", "inout"])
@pytest.mark.parametrize("place", ["%i, %j", "%i, 0", "%i / 2, %j", "%k, %j"])
def test_loops_are_interchanged_only_where_each_tile_is_its_own(g1, order, kind, place):
    source = summed_in_memory(order, kind, place)
    assert_compiles_right(source, g1)
    assert place != "%i, %j" or any("innermost" in text for text in texts(source, g1))


@pytest.mark.parametrize("order", ["ijk", "ikj", "kij"])
def test_any_order_of_loops_keeps_the_array_busy(g2, order):
    source = summed_in_memory(order, sizes=(512, 512, 512), tiles=(128, 128, 128), last="TMOV %new")
    assert tilewright.run(source, g2, on="cycle").utilization >= 0.8


def test_a_large_product_in_one_iteration_may_still_go_to_the_host(g1):
    text = (PTO_EXAMPLES / "blocked_gemm.pto").read_text().replace("i8", "f16").replace("i32", "f32")
    report = assert_compiles_right(tilewright.PtoProgram(parse(text)), g1, host=True, dims=cube(*[128] * 4))
    assert report.host_ops
