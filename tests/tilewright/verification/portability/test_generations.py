"""One program gives the same bits on every generation."""

from pathlib import Path

import pytest

import tilewright
from tests.support.paths import PTO_EXAMPLES

PROGRAMS = sorted((PTO_EXAMPLES).glob("*.pto"))
MLPERF_TINY = ["ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"]
QUICK = {"conv_relu", "attention_unfused", "kws_ref_model"}


def cases(sources):
    return [
        pytest.param(
            source, id=Path(source).stem, marks=() if Path(source).stem in QUICK else pytest.mark.full
        )
        for source in sources
    ]


def has_floats(path):
    return any(kind in path.read_text() for kind in ("f16[", "f32["))


def assert_same_bits(source, machines):
    report = tilewright.check(source, machines, seed=3, allow_host=False)
    assert [(found.result, found.reason) for found in report.generations.values()] == [("match", None)] * len(
        machines
    )
    assert report.same_bits


@pytest.mark.parametrize("name", cases(MLPERF_TINY))
def test_mlperf_tiny(models, name, g1, g2, g2f, g3):
    assert_same_bits(models / f"{name}.tflite", [g1, g2, g2f, g3])


@pytest.mark.parametrize("path", cases(path for path in PROGRAMS if not has_floats(path)))
def test_integer_examples(path, g1, g2, g2f, g3):
    assert_same_bits(path, [g1, g2, g2f, g3])


@pytest.mark.parametrize("path", cases(filter(has_floats, PROGRAMS)))
def test_float_examples(path, g2f):
    assert_same_bits(path, [g2f, tilewright.load_machine("g2f", settings=["array.rows=8", "array.cols=32"])])


@pytest.mark.full
@pytest.mark.parametrize("name", [*MLPERF_TINY, "pretrainedResnet"])
def test_a_model_recompiled_from_its_pto(models, name, g2f):
    path, other = models / f"{name}.tflite", tilewright.load_machine("g2f", settings=["array.rows=32"])
    direct = tilewright.run(path, g2f)
    again = tilewright.run(tilewright.compile(path, g2f, embed_pto=True), other)
    assert [(n, x.tobytes()) for n, x in again.outputs.items()] == [
        (n, x.tobytes()) for n, x in direct.outputs.items()
    ]
    assert again.layers == direct.layers
