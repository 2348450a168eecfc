"""A Transformer's encoder layer: the RTL equals the golden model, and each layer is near ONNX Runtime."""

import pytest

from tests.support.network_models import Net, encoder_layer
from tilewright import api


@pytest.mark.parametrize("opset, dtype", [(11, "fp16"), pytest.param(20, "bf16", marks=pytest.mark.full)])
def test_an_encoder_layer(tmp_path, tiny, opset, dtype):
    net = Net(opset)
    path = net.save(tmp_path, encoder_layer(net))
    result = api.verify(path, tiny, inputs=net.feeds, dtype=dtype, waveform=False)
    assert result.match, result.mismatch
    assert result.report.host_ops == []
    assert {"MultiHeadAttention", "FeedForward"} <= {layer.op for layer in result.report.layers}
