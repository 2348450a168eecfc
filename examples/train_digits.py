"""Trains the demo's CNN on scikit-learn's digits, quantises it to int8 and writes it as a TFLite file.

    python examples/train_digits.py FOLDER

The network is conv, conv, residual add, max pool, dense, softmax: 42,752 multiply-accumulates.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits

from tilewright.compiler.frontends.tflite import schema
from tilewright.compiler.frontends.tflite.importer import import_tflite
from tilewright.compiler.frontends.tflite.model import Model, Operator, Tensor
from tilewright.compiler.frontends.tflite.writer import write_model
from tilewright.golden.pto.interpreter import interpret
from tilewright.isa.dtypes import Array

CHANNELS, CLASSES = 8, 10
HELD_OUT, EPOCHS, BATCH, LEARNING_RATE = 360, 40, 32, 0.01
INPUT_SCALE, INPUT_ZERO = 1 / 255, -128

Arrays = dict[str, Array]


def split_digits() -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """Images from 0 to 1 with their labels: the training set, then the held-out set."""
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images, labels = digits.images[order, :, :, None] / 16, digits.target[order]
    return (images[HELD_OUT:], labels[HELD_OUT:]), (images[:HELD_OUT], labels[:HELD_OUT])


def patches(x: Array) -> Array:
    """The 3x3 neighbourhood of each pixel, as N x H x W x 3 x 3 x C."""
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    return np.moveaxis(sliding_window_view(padded, (3, 3), axis=(1, 2)), 3, -1)


def convolve(x: Array, w: Array) -> Array:
    return np.tensordot(patches(x), w, axes=((3, 4, 5), (1, 2, 3)))


def forward(weights: Arrays, images: Array) -> Arrays:
    conv1 = np.maximum(convolve(images, weights["conv1"]) + weights["conv1_bias"], 0)
    conv2 = convolve(conv1, weights["conv2"]) + weights["conv2_bias"]
    residual = np.maximum(conv1 + conv2, 0)
    pool = residual.reshape(-1, 4, 2, 4, 2, CHANNELS).max(axis=(2, 4))
    dense = pool.reshape(len(images), -1) @ weights["dense"].T + weights["dense_bias"]
    return {"conv1": conv1, "conv2": conv2, "residual": residual, "pool": pool, "dense": dense}


def gradients(weights: Arrays, images: Array, labels: Array) -> Arrays:
    """Of the mean cross-entropy."""
    seen, pixels = forward(weights, images), (0, 1, 2)
    powers = np.exp(seen["dense"] - seen["dense"].max(axis=1, keepdims=True))
    at_dense = (powers / powers.sum(axis=1, keepdims=True) - np.eye(CLASSES)[labels]) / len(labels)
    at_pool = (at_dense @ weights["dense"]).reshape(seen["pool"].shape)
    spread, largest = (x.repeat(2, axis=1).repeat(2, axis=2) for x in (at_pool, seen["pool"]))
    at_conv2 = spread * (seen["residual"] == largest) * (seen["residual"] > 0)
    mirrored = weights["conv2"][:, ::-1, ::-1].transpose(3, 1, 2, 0)
    at_conv1 = (at_conv2 + convolve(at_conv2, mirrored)) * (seen["conv1"] > 0)
    return {
        "conv1": np.tensordot(at_conv1, patches(images), axes=(pixels, pixels)),
        "conv1_bias": at_conv1.sum(axis=pixels),
        "conv2": np.tensordot(at_conv2, patches(seen["conv1"]), axes=(pixels, pixels)),
        "conv2_bias": at_conv2.sum(axis=pixels),
        "dense": at_dense.T @ seen["pool"].reshape(len(labels), -1),
        "dense_bias": at_dense.sum(axis=0),
    }


def train(images: Array, labels: Array) -> Arrays:
    """Gradient descent with momentum and a rate that falls to zero."""
    rng = np.random.default_rng(0)
    shapes = {
        "conv1": (CHANNELS, 3, 3, 1),
        "conv2": (CHANNELS, 3, 3, CHANNELS),
        "dense": (CLASSES, 16 * CHANNELS),
    }
    weights = {name: rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape) for name, shape in shapes.items()}
    weights |= {f"{name}_bias": np.zeros(shape[0]) for name, shape in shapes.items()}
    velocity = {name: np.zeros_like(value) for name, value in weights.items()}
    for epoch in range(EPOCHS):
        for batch in np.array_split(rng.permutation(len(labels)), len(labels) // BATCH):
            for name, gradient in gradients(weights, images[batch], labels[batch]).items():
                velocity[name] = 0.9 * velocity[name] + gradient
                weights[name] -= LEARNING_RATE * (1 + np.cos(np.pi * epoch / EPOCHS)) * velocity[name]
    return weights


def quantize_model(weights: Arrays, calibration: Array) -> Model:
    """Activations span the range that `calibration` gives them; weights have a scale for each channel."""
    seen = forward(weights, calibration)
    tensors = [Tensor("image", (1, 8, 8, 1), "i8", (INPUT_SCALE,), (INPUT_ZERO,))]
    operators: list[Operator] = []

    def append(tensor: Tensor) -> int:
        tensors.append(tensor)
        return len(tensors) - 1

    def activation(name: str, like: str = "", shape: tuple[int, ...] = ()) -> Tensor:
        low, high = min(seen[like or name].min(), 0), max(seen[like or name].max(), 0)
        scale = (high - low) / 255
        return Tensor(name, shape or (1, *seen[name].shape[1:]), "i8", (scale,), (round(-128 - low / scale),))

    def with_parameters(x: int, name: str) -> tuple[int, ...]:
        real = weights[name]
        scales = np.abs(real).max(axis=tuple(range(1, real.ndim))) / 127
        bias_scales, zeros = scales * tensors[x].scales[0], (0,) * len(scales)
        w = np.round(real.T / scales).T.astype(np.int8)
        bias = np.round(weights[f"{name}_bias"] / bias_scales).astype(np.int32)
        return (
            x,
            append(Tensor(f"{name}_weights", w.shape, "i8", tuple(scales), zeros, data=w)),
            append(Tensor(f"{name}_bias", bias.shape, "i32", tuple(bias_scales), zeros, data=bias)),
        )

    def layer(builtin: str, inputs: tuple[int, ...], result: Tensor, **options: Any) -> int:
        operators.append(Operator(builtin, inputs, (append(result),), options))
        return len(tensors) - 1

    same = {"padding": schema.SAME, "stride_h": 1, "stride_w": 1}
    halve = {"padding": schema.VALID, "stride_h": 2, "stride_w": 2, "filter_height": 2, "filter_width": 2}
    relu = {"fused_activation_function": schema.RELU}
    flat = (1, 16 * CHANNELS)
    conv1 = layer("CONV_2D", with_parameters(0, "conv1"), activation("conv1"), **same, **relu)
    x = layer("CONV_2D", with_parameters(conv1, "conv2"), activation("conv2"), **same)
    x = layer("ADD", (conv1, x), activation("residual"), **relu)
    x = layer("MAX_POOL_2D", (x,), activation("pool", like="residual"), **halve)
    x = layer("RESHAPE", (x,), activation("flatten", like="residual", shape=flat), new_shape=flat)
    x = layer("FULLY_CONNECTED", with_parameters(x, "dense"), activation("dense"), keep_num_dims=False)
    x = layer("SOFTMAX", (x,), Tensor("probabilities", (1, CLASSES), "i8", (1 / 256,), (-128,)), beta=1.0)
    return Model(tuple(tensors), tuple(operators), (0,), (x,))


def quantize_images(images: Array) -> Array:
    return (np.round(images / INPUT_SCALE) + INPUT_ZERO).astype(np.int8)


def int8_accuracy(path: Path, images: Array, labels: Array) -> float:
    function = import_tflite(path).function
    output = function.outputs[0].name
    guesses = [interpret(function, [image[None]])[output].argmax() for image in quantize_images(images)]
    return float(np.mean(guesses == labels))


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains and writes the demo model.")
    parser.add_argument("folder", type=Path, help="where digits.tflite and digit.npy go")
    folder = parser.parse_args().folder
    training, (images, labels) = split_digits()
    weights = train(*training)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "digits.tflite").write_bytes(write_model(quantize_model(weights, training[0])))
    np.save(folder / "digit.npy", quantize_images(images[:1]))
    float_accuracy = np.mean(forward(weights, images)["dense"].argmax(axis=1) == labels)
    print(f"float accuracy on {HELD_OUT} held-out digits: {float_accuracy:.1%}")
    print(f"int8 accuracy: {int8_accuracy(folder / 'digits.tflite', images, labels):.1%}")
    print(f"wrote digits.tflite and digit.npy, an image of a {labels[0]}, to {folder}")


if __name__ == "__main__":
    main()
