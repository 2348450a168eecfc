"""Writes TFLite models.

    model = ModelBuilder(seed=1)
    x = model.input((1, 9, 7, 3)).conv(8, 3, stride=2, activation="relu")
    content = model.build(x.add(x.depthwise(3)).mean((1, 2)).dense(10).softmax())

Weights are random. A result's `scale` and `zero` may be given; otherwise they are drawn so that few values
saturate. Shapes are worked out here, independently of the importer.
"""

from tilewright.verification.fuzz.networks.builder.data import (
    random_array,
    random_inputs,
    with_random_weights,
)
from tilewright.verification.fuzz.networks.builder.model import Handle, ModelBuilder

__all__ = ["Handle", "ModelBuilder", "random_array", "random_inputs", "with_random_weights"]
