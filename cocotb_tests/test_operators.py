"""Operators and networks: LiteRT, golden model and RTL agree at every layer."""

import pytest

from tests.support.operator_cases import OPERATOR_CASES
from tilewright import api
from tilewright.verification.fuzz.networks.builder import ModelBuilder, with_random_weights
from tilewright.verification.regress.workloads import NETWORKS

MACHINES = ("tiny", "g1", "g2")


def sampled(cases, one_in):
    """Every case, all but one in so many of them for the full run only."""
    return [pytest.param(*case, marks=[pytest.mark.full] * (i % one_in > 0)) for i, case in enumerate(cases)]


@pytest.fixture
def verify(request, tmp_path):
    def check(content, machine):
        (tmp_path / "model.tflite").write_bytes(content)
        result = api.verify(tmp_path / "model.tflite", request.getfixturevalue(machine), waveform=False)
        assert result.match, result.mismatch
        return result

    return check


@pytest.mark.parametrize(
    "name, machine", sampled([(n, MACHINES[i % 3]) for i, n in enumerate(OPERATOR_CASES)], 4)
)
def test_an_operator(verify, name, machine):
    assert verify(OPERATOR_CASES[name](), machine).report.host_ops == []


# Trained weights can be nearly all zero, which would hide a wrong address.
@pytest.mark.parametrize("name, machine", sampled([(n, m) for n in NETWORKS for m in ("g2", "g1")], 2))
def test_a_network_with_dense_random_weights(verify, models, name, machine):
    verify(with_random_weights((models / f"{name}.tflite").read_bytes()), machine)


@pytest.mark.parametrize("name", ["kws_ref_model", "vww_96_int8"])
def test_a_depthwise_network_on_g1(verify, models, name):
    result = verify((models / f"{name}.tflite").read_bytes(), "g1")
    assert (result.tensors_compared, result.report.host_ops) == (len(result.report.layers), [])


def test_kernels_and_host_steps_take_turns(verify):
    model = ModelBuilder()
    first = model.input((1, 6, 6, 3), "f32").quantize().conv(4)
    result = verify(
        model.build(
            first.dequantize()
            .move("REVERSE_V2", first.shape, (1,))
            .quantize()
            .conv(5)
            .add(first.conv(5))
            .dequantize()
        ),
        "g1",
    )
    assert [op.split()[0] for op in result.report.host_ops] == [
        "QUANTIZE",
        "DEQUANTIZE",
        "REVERSE_V2",
        "QUANTIZE",
        "DEQUANTIZE",
    ]
    assert result.tensors_compared == len(result.report.layers)
