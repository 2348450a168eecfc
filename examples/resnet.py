"""Exports a ResNet to ONNX, quantises it to int8 and runs it.

    python examples/resnet.py timm/resnet18.a1_in1k
    python examples/resnet.py FOLDER --images images.npz --on verilator

The model is a name on the Hugging Face hub, or a folder with a `model.safetensors` in the layout of timm or
torchvision. The images are one float32 array, N x 3 x H x W, normalised as the model expects.
"""

import argparse
import sys
from collections.abc import Mapping
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import tilewright
from tilewright.isa.dtypes import Array

WEIGHTS_FILE = "model.safetensors"
SYNTHETIC_IMAGES = 8


def load_weights(model: str) -> dict[str, Array]:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    path = Path(model) / WEIGHTS_FILE
    if not path.parent.is_dir():
        from huggingface_hub import hf_hub_download

        try:
            path = Path(hf_hub_download(model, WEIGHTS_FILE))
        except Exception as error:  # The hub's client has many, for names, the network and the cache.
            raise tilewright.InputError(
                f"{model} is no folder, and the hub did not give it: {error}"
            ) from None
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise tilewright.InputError(f"cannot read {path}: {error}") from None


class Exporter:
    """Writes the nodes that PyTorch's exporter would, reading the network's shape from its weights."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def parameter(self, key: str) -> str:
        if key not in self.weights:
            raise tilewright.InputError(f"these are not the weights of a ResNet: {key} is missing")
        self.initializers.append(numpy_helper.from_array(self.weights[key].astype(np.float32), key))
        return key

    def node(self, op: str, scope: str, *inputs: str, **attributes: Any) -> str:
        name = f"/{scope}/{op}"
        self.nodes.append(helper.make_node(op, inputs, [f"{name}_output_0"], name, **attributes))
        return f"{name}_output_0"

    def convolution(self, x: str, conv: str, norm: str, stride: int) -> str:
        kernel = self.parameter(f"{conv}.weight")
        size = self.weights[kernel].shape[2]
        geometry = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4, "strides": [stride] * 2}
        x = self.node("Conv", conv, x, kernel, dilations=[1, 1], group=1, **geometry)
        statistics = (
            self.parameter(f"{norm}.{key}") for key in ("weight", "bias", "running_mean", "running_var")
        )
        return self.node("BatchNormalization", norm, x, *statistics, epsilon=1e-5, momentum=0.9)

    def block(self, x: str, name: str, stride: int) -> str:
        """A basic block has two convolutions and a bottleneck three. The first 3x3 one takes the stride."""
        depth = 3 if f"{name}.conv3.weight" in self.weights else 2
        y = x
        for at in range(1, depth + 1):
            y = self.convolution(y, f"{name}.conv{at}", f"{name}.bn{at}", stride if at == depth - 1 else 1)
            if at < depth:
                y = self.node("Relu", f"{name}.act{at}", y)
        if f"{name}.downsample.0.weight" in self.weights:
            x = self.convolution(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.node("Relu", f"{name}.act{depth}", self.node("Add", name, y, x))

    def network(self, x: str) -> None:
        x = self.node("Relu", "act1", self.convolution(x, "conv1", "bn1", 2))
        x = self.node("MaxPool", "maxpool", x, ceil_mode=0, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
        for layer in range(1, 5):
            names = (f"layer{layer}.{index}" for index in count())
            for index, name in enumerate(takewhile(lambda n: f"{n}.conv1.weight" in self.weights, names)):
                x = self.block(x, name, 2 if layer > 1 and index == 0 else 1)
        x = self.node("Flatten", "flatten", self.node("GlobalAveragePool", "global_pool", x), axis=1)
        dense = self.parameter("fc.weight"), self.parameter("fc.bias")
        self.node("Gemm", "fc", x, *dense, alpha=1.0, beta=1.0, transB=1)


def export(weights: Mapping[str, Array], image_shape: tuple[int, ...]) -> onnx.ModelProto:
    exporter = Exporter(weights)
    exporter.network("input")
    exporter.nodes[-1].output[0] = "logits"
    image = helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, (1, *image_shape))
    logits = helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, (1, len(weights["fc.bias"])))
    graph = helper.make_graph(exporter.nodes, "resnet", [image], [logits], exporter.initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def synthetic_images(size: int = 224) -> Array:
    """Seeded noise whose spectrum falls as that of photographs does."""
    noise = np.random.default_rng(0).standard_normal((SYNTHETIC_IMAGES, 3, size, size))
    frequency = np.hypot(np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size)).clip(1 / size)
    images = np.fft.irfft2(np.fft.rfft2(noise + noise[:, :1]) / frequency, (size, size))
    return (images / images.std()).clip(-2.1, 2.6).astype(np.float32)


def read_images(path: Path) -> Array:
    from tilewright.runtime.array_files import read_arrays

    arrays = list(read_arrays(path).values())
    if len(arrays) != 1 or arrays[0].ndim != 4 or arrays[0].shape[1] != 3 or not arrays[0].size:
        raise tilewright.InputError(f"{path} must hold one array of N x 3 x H x W")
    return arrays[0]


def build(model: str, images: Array, folder: Path) -> tuple[Path, "tilewright.QuantizationReport"]:
    """Writes the float model and the int8 one, and gives the path of the second."""
    network = export(load_weights(model), images.shape[1:])
    folder.mkdir(parents=True, exist_ok=True)
    name = Path(model).resolve().name
    exported, quantized = folder / f"{name}.onnx", folder / f"{name}.int8.onnx"
    onnx.save(network, exported)
    return quantized, tilewright.quantize(exported, {"input": images}, quantized)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", nargs="?", default="timm/resnet18.a1_in1k", help="a hub name or a folder")
    parser.add_argument("--images", type=Path, help="a .npz file to calibrate with; its first image is run")
    parser.add_argument("--output", "-o", type=Path, default=Path("build/resnet"), help="where the models go")
    parser.add_argument("--arch", default="g2")
    parser.add_argument("--on", default="golden", choices=("golden", "cycle", "verilator"))
    arguments = parser.parse_args()

    machine = tilewright.load_machine(arguments.arch)
    if not arguments.images:
        print("No --images: calibrating on synthetic ones, which is right for timing but not for accuracy.")
    images = read_images(arguments.images) if arguments.images else synthetic_images()
    path, errors = build(arguments.model, images, arguments.output)
    print(f"Wrote {path}; its logits are {errors.layers[-1].sqnr_db:.1f} dB above their quantisation noise.")

    report = tilewright.run(path, machine, on=arguments.on, inputs=images[:1].astype(np.float32))
    if report.fault:
        sys.exit(f"error: {report.fault}")
    print(f"{report.macs:,} MACs; on the host: {', '.join(map(str, report.host_ops)) or 'nothing'}")
    if report.cycles:
        print(f"{report.cycles:,} cycles on {arguments.arch}, {report.utilization:.1%} utilisation")
    for logits in report.outputs.values():
        print("Likeliest classes:", *np.argsort(-logits[0], kind="stable")[:5])


if __name__ == "__main__":
    try:
        main()
    except (tilewright.InputError, OSError, ModuleNotFoundError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
