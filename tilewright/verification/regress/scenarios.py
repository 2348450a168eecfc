"""Programs that follow each other on one machine, with no reset between them."""

import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from tilewright.compiler.frontends.tflite.model import Model, Operator, Tensor
from tilewright.compiler.frontends.tflite.reader import read_model
from tilewright.compiler.frontends.tflite.schema import TYPE_CODES
from tilewright.compiler.frontends.tflite.writer import write_model
from tilewright.verification.regress.recipe import Recipe, Step, Workload
from tilewright.verification.regress.workloads import depthwise

DEMO = Path(__file__).parents[2] / "demo"
_INPUTS_IN_A_ROW, _TURNS = 24, 4
#: What `digit.npy` shows, and how much larger the camera's picture of it is.
_DIGIT, _ZOOM = 6, 4


def scenarios() -> Iterator[Workload]:
    digits = {"digits.tflite": (DEMO / "digits.tflite").read_bytes()}
    classify = Step("digits.tflite")
    yield Workload("scenario", "many inputs in a row", Recipe((classify,) * _INPUTS_IN_A_ROW), digits)

    in_turn = Recipe((classify, Step("depthwise.tflite")) * _TURNS)
    files = digits | {"depthwise.tflite": depthwise((1, 12, 12, 24))}
    yield Workload("scenario", "two models in turn", in_turn, files)

    model = read_model(digits["digits.tflite"])
    image, scores = model.tensors[model.inputs[0]], model.tensors[model.outputs[0]]
    steps = (
        Step("before.tflite", "frame.npy"),
        replace(classify, chained=True),
        Step("after.tflite", chained=True),
    )
    files = digits | {"frame.npy": _frame(), "before.tflite": _before(image), "after.tflite": _after(scores)}
    yield Workload("scenario", "raw image to label", Recipe(steps, allow_host=True, answer=(_DIGIT,)), files)


def _frame() -> bytes:
    """The demo's digit as a camera would give it: larger, unsigned and noisy."""
    pixels = (np.load(DEMO / "digit.npy").astype(int) + 128).repeat(_ZOOM, 1).repeat(_ZOOM, 2)
    noisy = pixels + np.random.default_rng(0).integers(-20, 21, pixels.shape)
    np.save(file := io.BytesIO(), noisy.clip(0, 255).astype(np.uint8))
    return file.getvalue()


def _before(image: Tensor) -> bytes:
    """Quantises a frame as the classifier wants it, and resizes it."""
    batch, height, width, channels = image.shape
    large = (batch, height * _ZOOM, width * _ZOOM, channels)
    tensors = (
        Tensor("frame", large, "u8", (1 / 255,), (0,)),
        replace(image, name="quantised", shape=large),
        Tensor("size", (2,), "i32", data=np.array([height, width], np.int32)),
        image,
    )
    operators = (
        Operator("QUANTIZE", (0,), (1,)),
        Operator("RESIZE_BILINEAR", (1, 2), (3,), {"half_pixel_centers": True}),
    )
    return write_model(Model(tensors, operators, (0,), (3,)))


def _after(scores: Tensor) -> bytes:
    """The label, and the scores as floats, which the host makes."""
    tensors = (
        scores,
        Tensor("axis", (), "i32", data=np.array(1, np.int32)),
        Tensor("label", scores.shape[:1], "i32"),
        Tensor("confidence", scores.shape, "f32"),
    )
    operators = (
        Operator("ARG_MAX", (0, 1), (2,), {"output_type": TYPE_CODES["i32"]}),
        Operator("DEQUANTIZE", (0,), (3,)),
    )
    return write_model(Model(tensors, operators, (0,), (2, 3)))
