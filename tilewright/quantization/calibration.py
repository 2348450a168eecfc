"""The samples that a float model is calibrated on."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx

from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.quantization.onnx_files import port_of
from tilewright.runtime.array_files import read_arrays
from tilewright.runtime.images import Preprocessing, images_in
from tilewright.runtime.samples import Port, Sample, split_samples

#: A `.npz` or `.npy` file, one array, or arrays by the inputs' names, with samples along the first axis;
#: or a folder of images.
Calibration = str | os.PathLike[str] | Array | Mapping[str, Array]


def samples_for(
    inputs: Sequence[onnx.ValueInfoProto],
    calibration: Calibration,
    preprocessing: Preprocessing | None = None,
) -> list[Sample]:
    where, ports = "the calibration data", list(map(port_of, inputs))
    if isinstance(calibration, str | os.PathLike) and Path(calibration).is_dir():
        where, calibration = (
            str(calibration),
            _images(ports, Path(calibration), preprocessing or Preprocessing()),
        )
    elif preprocessing:
        raise InputError("--mean, --std, --fit and --bgr are for a folder of images")
    elif isinstance(calibration, str | os.PathLike):
        where, calibration = str(calibration), read_arrays(Path(calibration))
    arrays = dict(calibration) if isinstance(calibration, Mapping) else {"arr_0": calibration}
    if all(port.name != "labels" for port in ports):
        arrays.pop("labels", None)
    samples = split_samples(ports, arrays, where)
    if (
        samples
        and all(np.min(x) == np.max(x) for x in arrays.values())
        and any(np.size(x) > 1 for x in arrays.values())
    ):
        raise InputError(
            f"{where} is constant, so it shows no range; give samples that are like the real inputs"
        )
    return samples


def _images(ports: Sequence[Port], folder: Path, preprocessing: Preprocessing) -> Array:
    if len(ports) != 1:
        raise InputError(f"a folder of images is for a model with one input, not {len(ports)}")
    shape, paths = list(ports[0].shape or ()), images_in(folder)
    # Open sizes are those of the first image.
    first = preprocessing.read(paths[0], shape, ports[0].dtype)
    return np.stack([preprocessing.read(path, first.shape, ports[0].dtype) for path in paths])
