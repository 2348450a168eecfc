"""Labelled samples: arrays in a file, or a folder of images for each class."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.runtime.array_files import read_arrays
from tilewright.runtime.images import Picture, Preprocessing, images_in
from tilewright.runtime.samples import Port, Sample, split_samples

Data = str | os.PathLike[str] | Mapping[str, Array]


@dataclass(frozen=True)
class Labelled:
    """`name` is an image's path, or a position in the arrays."""

    name: str | int
    inputs: Sample | Picture
    label: int


def read_dataset(data: Data, ports: Sequence[Port], preprocessing: Preprocessing | None) -> list[Labelled]:
    if not isinstance(data, Mapping) and Path(data).is_dir():
        if len(ports) != 1:
            raise InputError(f"a folder of images is for a model with one input, not {len(ports)}")
        return _by_class(Path(data), preprocessing or Preprocessing())
    if preprocessing:
        raise InputError("--mean, --std, --fit and --bgr are for a folder of images")
    where, arrays = (
        ("the data", dict(data)) if isinstance(data, Mapping) else (str(data), read_arrays(Path(data)))
    )
    if "labels" not in arrays:
        raise InputError(f"{where} has no array 'labels', with each sample's class")
    labels = np.asarray(arrays.pop("labels"))
    samples = split_samples(ports, arrays, where)
    if labels.dtype.kind not in "iu" or labels.shape[1:] not in ((), (1,)):
        raise InputError(
            f"'labels' in {where} must be one integer a sample, not {labels.dtype} of shape {labels.shape}"
        )
    if labels.size != len(samples):
        raise InputError(f"{where} has {labels.size:,} label(s) for {len(samples):,} sample(s)")
    return [Labelled(at, sample, labels.item(at)) for at, sample in enumerate(samples)]


def _by_class(folder: Path, preprocessing: Preprocessing) -> list[Labelled]:
    """Folders that all bear numbers are those classes. Others are numbered in the order of their names."""
    paths = images_in(folder)
    if loose := [path for path in paths if path.parent == folder]:
        raise InputError(f"{loose[0]} has no class; put the images of each class in a folder of their own")
    names = sorted(path.name for path in folder.iterdir() if path.is_dir() and not path.name.startswith("."))
    are_numbers = all(name.isdecimal() for name in names)
    classes = {name: int(name) if are_numbers else at for at, name in enumerate(names)}
    return [
        Labelled(
            str(path), Picture(path.absolute(), preprocessing), classes[path.relative_to(folder).parts[0]]
        )
        for path in paths
    ]
