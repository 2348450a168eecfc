"""The committed demo model."""

from importlib.resources import files

import numpy as np

from examples.train_digits import int8_accuracy, quantize_images, split_digits
from tests.support.paths import DIGITS

DEMO = files("tilewright") / "demo"


def test_it_recognises_held_out_digits():
    _, held_out = split_digits()
    assert int8_accuracy(DIGITS, *held_out) > 0.98


def test_it_equals_litert_on_its_held_out_sample(equals_litert):
    _, (images, labels) = split_digits()
    sample = np.load(DEMO / "digit.npy")
    assert np.array_equal(sample, quantize_images(images[:1]))
    function, values = equals_litert((DIGITS).read_bytes(), [sample])
    assert values[function.outputs[0].name].argmax() == labels[0]
    assert sum(layer.macs for layer in function.layers) == 42_752
