"""Trains a small CNN and a small Transformer on Fashion-MNIST, to measure what int8 costs them.

    python examples/train_fashion.py /usr/share/datasets/fashion-mnist -o build/fashion

The folder has the four `.gz` files of Fashion-MNIST (Zalando SE, MIT licence), as Debian's package
`dataset-fashion-mnist` does. It needs PyTorch and onnxscript. It writes `cnn.onnx` and `transformer.onnx`,
`calibration.npz` from the training images, and `test.npz`.
"""

import argparse
import gzip
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

CLASSES, PATCH, WIDTH, HEADS = 10, 7, 48, 3
BATCH, CALIBRATION_IMAGES = 128, 256


def read(folder: Path, part: str) -> tuple[Any, Any]:
    """Images from 0 to 1, and their labels."""
    pixels, labels = (
        np.frombuffer(
            gzip.decompress((folder / f"{part}-{kind}-ubyte.gz").read_bytes()), np.uint8, offset=header
        )
        for kind, header in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return pixels.reshape(-1, 1, 28, 28) / np.float32(255), labels.astype(np.int64)


def cnn() -> Any:
    stages = [
        (nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))
        for inputs, outputs in ((1, 16), (16, 32))
    ]
    return nn.Sequential(*stages[0], *stages[1], nn.Flatten(), nn.Linear(32 * 7 * 7, CLASSES))


class Transformer(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(1, WIDTH, PATCH, PATCH)
        self.places = nn.Parameter(torch.randn((28 // PATCH) ** 2, WIDTH) / 10)
        self.blocks = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    WIDTH, HEADS, 2 * WIDTH, 0, "gelu", batch_first=True, norm_first=True
                )
                for _ in range(2)
            )
        )
        self.norm, self.scores = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, CLASSES)

    def forward(self, image: Any) -> Any:
        tokens = self.patches(image).flatten(2).transpose(1, 2) + self.places
        return self.scores(self.norm(self.blocks(tokens)).mean(dim=1))


def train(model: Any, images: Any, labels: Any, epochs: int) -> None:
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, epochs * (len(images) // BATCH + 1))
    for epoch in range(epochs):
        for batch in torch.randperm(len(images)).split(BATCH):
            loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
        print(f"epoch {epoch + 1}: loss {loss.item():.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=Path("build/fashion"))
    parser.add_argument("--epochs", type=int, default=2)
    arguments = parser.parse_args()
    try:
        (images, labels), test = read(arguments.data, "train"), read(arguments.data, "t10k")
        arguments.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.exit(2, f"error: {error}\n")
    np.savez(arguments.output / "calibration.npz", image=images[:CALIBRATION_IMAGES])
    np.savez(arguments.output / "test.npz", image=test[0], labels=test[1])
    for name, make in (("cnn", cnn), ("transformer", Transformer)):
        torch.manual_seed(0)
        train(model := make(), torch.tensor(images), torch.tensor(labels), arguments.epochs)
        path, example = arguments.output / f"{name}.onnx", (torch.tensor(images[:1]),)
        torch.onnx.export(
            model.eval(), example, path, input_names=["image"], external_data=False, verbose=False
        )


if __name__ == "__main__":
    main()
