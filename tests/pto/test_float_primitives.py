"""The float primitives as people write them, and as `--emit` prints them."""

import numpy as np
import pytest

import tilewright
from tests.pto.elementwise_cases import random_values
from tests.pto.tile_float_cases import FAMILIES, Batch, control
from tests.support.pto_checks import assert_compiles_right, assert_gives, interpret, program, refusal, reread
from tilewright.golden.special import special
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.pto.printer import print_module
from tilewright.isa.pto.unparser import unparse

PARAMETERS = {
    "x": ("f16", (2, 5, 6, 4)),
    "w": ("f16", (3, 3, 2, 6)),
    "m": ("f16", (5, 7)),
    "v": ("f16", (7, 6)),
    "other": ("bf16", (7, 6)),
    "kernel": ("bf16", (1, 1, 4, 6)),
    "bias": ("f32", (6,)),
    "sums": ("f32", (5, 6)),
    "earlier": ("f32", (2, 5, 3, 6)),
    "row": ("bf16", (1, 6)),
    "whole": ("i16", (5, 7)),
}
HEAD = ", ".join(f"%{name}: tensor<{dtype}{list(shape)}>" for name, (dtype, shape) in PARAMETERS.items())
TILES = "".join(
    f"%{name}.t = TLOAD %{name} : tile<{dtype}{list(shape)}>\n" for name, (dtype, shape) in PARAMETERS.items()
)


def convolve(x, w):
    """In two groups, with a pixel of padding."""
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    halves = (
        sum(
            padded[:, i : i + 5, j : j + 6, 2 * g : 2 * g + 2] @ w[i, j, :, 3 * g : 3 * g + 3]
            for i, j in np.ndindex(3, 3)
        )
        for g in range(2)
    )
    return np.concatenate(list(halves), 3)


CASES = {
    "fadd %sums, %row": lambda d: d["sums"] + d["row"],
    "tw.fsub %row.t, %sums.t : tile<f16[5, 6]>": lambda d: d["row"] - d["sums"],
    "fmul %m {scalar=-inf}": lambda d: d["m"] * -np.inf,
    "fdiv %sums {scalar=3}": lambda d: d["sums"] / 3,
    "fmax %m {scalar=nan}": lambda d: d["m"],
    "fmin %m {scalar=-0.0}": lambda d: np.minimum(d["m"], 0),
    "fcmp %sums, %row {holds=3} : tensor<i16[5, 6]>": lambda d: d["sums"] <= d["row"],
    "fsqrt %sums": lambda d: np.sqrt(d["sums"]),
    "frecip %m : tensor<f32[5, 7]>": lambda d: 1 / d["m"],
    **{
        f"{name} %sums": lambda d, name=name: special(name, d["sums"])
        for name in ("frsqrt", "fexp", "flog", "ftanh", "ferf")
    },
    "fcvt %sums {low=0, high=2.5, rmode=rtz} : tensor<bf16[5, 6]>": lambda d: d["sums"].clip(0, 2.5),
    "itof %whole": lambda d: d["whole"],
    "ftoi %m {rmode=rtm, sat=true} : tensor<u8[5, 7]>": lambda d: np.floor(d["m"]).clip(0),
    "reinterpret %m : tensor<u16[5, 7]>": lambda d: d["m"].astype(np.float16).view(np.uint16),
    "pool_sum %x {window=[5, 6]}": lambda d: d["x"].sum((1, 2), keepdims=True),
    "pool_prod %x {window=[1, 2], stride=[1, 2]}": lambda d: d["x"][:, :, ::2] * d["x"][:, :, 1::2],
    "tw.pool_min %x.t {window=[5, 1]}": lambda d: d["x"].min(1, keepdims=True),
    "fmatmul %m, %v, bias=%bias {low=0} : tensor<f16[5, 6]>": lambda d: (d["m"] @ d["v"] + d["bias"]).clip(0),
    "fmatmul %m, %other {high=1}": lambda d: (d["m"] @ d["other"]).clip(None, 1),
    "tw.fmatmul %m.t, %v.t, %bias.t, %sums.t": lambda d: d["sums"] + d["m"] @ d["v"] + d["bias"],
    "fconv2d %x, %w {groups=2, padding=[1, 1, 1, 1]}": lambda d: convolve(d["x"], d["w"]),
    "fconv2d %x, %kernel, %bias": lambda d: d["x"] @ d["kernel"][0, 0] + d["bias"],
    "tw.fconv2d %x.t, %w.t, sums=%earlier.t {groups=2, padding=[1, 1], stride=[1, 2], high=9}": lambda d: (
        d["earlier"] + convolve(d["x"], d["w"])[:, :, ::2]
    ).clip(None, 9),
}


def all_cases():
    lines = "".join(f"%r{index} = {line}\n" for index, line in enumerate(CASES))
    return program(HEAD, f"{TILES}{lines}return {', '.join(f'%r{index}' for index in range(len(CASES)))}")


def edge_inputs():
    rng = np.random.default_rng(0)
    return [random_values(rng, dtype, shape) for dtype, shape in PARAMETERS.values()]


def test_each_gives_what_numpy_does(tiny):
    """On halves, whose sums and products are exact."""
    rng = np.random.default_rng(5)
    inputs = [(rng.integers(-8, 9, shape) / 2).astype(DTYPES[dtype]) for dtype, shape in PARAMETERS.values()]
    singles = {name: array.astype(np.float32) for name, array in zip(PARAMETERS, inputs, strict=True)}
    for (line, meaning), result in zip(CASES.items(), interpret(all_cases(), *inputs), strict=True):
        with np.errstate(all="ignore"):
            wanted = meaning(singles).astype(np.float32)
        np.testing.assert_array_equal(result.astype(np.float32), wanted, line, strict=True)
    assert_compiles_right(all_cases(), tiny, *inputs)


def test_without_floats_all_but_reinterpret_run_on_the_host(g1):
    host_ops = assert_compiles_right(all_cases(), g1, *edge_inputs(), host=True).host_ops
    wanted = [line.split()[0] for line in CASES if not line.startswith("reinterpret")]
    assert [entry.split()[0] for entry in host_ops] == wanted


def assert_round_trips(source, machine, other, inputs):
    compilation, expected = (
        source.bind().compilation(machine),
        tilewright.run(source, on="pto", inputs=inputs),
    )
    texts = [print_module(module) for module in (unparse(compilation.tensor), unparse(compilation.tile))]
    for text in texts:
        assert_gives(reread(text), other, inputs, expected.outputs)
    return texts


def test_what_is_printed_runs_and_compiles_again(tiny, g2f):
    for text in assert_round_trips(all_cases(), tiny, g2f, edge_inputs()):
        assert all(
            part in text for part in ("fconv2d", "fmatmul", "scalar=-1e999", "scalar=nan", "scalar=-0.0")
        )


@pytest.mark.parametrize(
    ("line", "x", "w"),
    [
        ("fmatmul %x, %w {low=-3}", (2, 4100), (4100, 4)),
        ("fconv2d %x, %w {padding=[1, 1, 1, 1]}", (1, 3, 3, 600), (3, 3, 600, 4)),
    ],
)
def test_a_printed_chain_of_sums_keeps_its_order(line, x, w, tiny):
    source = program(f"%x: tensor<f16{list(x)}>, %w: tensor<f16{list(w)}>", f"%r = {line}\nreturn %r")
    inputs = [np.random.default_rng(0).normal(size=shape).astype(np.float16) for shape in (x, w)]
    text = print_module(unparse(source.bind().compilation(tiny).tile))
    assert "sums=" in text
    assert interpret(reread(text), *inputs)[0].tobytes() == interpret(source, *inputs)[0].tobytes()


@pytest.mark.full
def test_what_tile_operations_are_lowered_to(tiny, g2f):
    batch = Batch(every=60)
    for add in FAMILIES:
        add(batch, "bf16")
    assert_round_trips(batch.source(), g2f, g2f, batch.inputs)
    source, inputs = control()
    assert_round_trips(source, tiny, g2f, inputs)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("fadd %whole, %m", "takes f16, bf16, f32 as 'a'"),
        ("fadd %m", "either a second operand or `scalar`"),
        ("fmul %m, %v", "cannot broadcast"),
        ("fexp %m : tensor<i32[5, 7]>", "cannot give i32"),
        ("fcmp %m, %m", "needs the attribute 'holds'"),
        ("fcvt %m {low=nan}", "cannot have NaN"),
        ("reinterpret %m : tensor<i32[5, 7]>", "cannot give i32"),
        ("reinterpret %m", "needs the type of its result"),
        ("fmatmul %sums, %v", "cannot multiply"),
        ("fmatmul %whole, %v", "takes f16, bf16 as 'x'"),
        ("fmatmul %m, %v, %row", "takes f32 as 'bias'"),
        ("tw.fmatmul %m.t, %v.t, sums=%m.t", "adds to sums of f32[5, 6]"),
        ("pool_sum %x {window=[5, 6]} : tensor<f32[2, 1, 1, 4]>", "gives tensor<f16"),
    ],
)
def test_refusals(line, problem):
    assert problem in str(refusal(program(HEAD, f"{TILES}%r = {line}\nreturn %r")))
