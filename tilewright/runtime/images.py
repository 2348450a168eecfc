"""Turns PNG and JPEG files into a model's input."""

import io
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tilewright.files import read_bytes
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError

SUFFIXES = ".png", ".jpg", ".jpeg"
FITS = "crop", "stretch"


@dataclass(frozen=True)
class Preprocessing:
    """A pixel from 0 to 1 becomes `(pixel - mean) / std`, each with one value or one for each channel.

    `fit` scales an image until it covers the input and crops its centre, or stretches it. Without `mean` and
    `std`, an 8-bit input takes the pixels' own 256 levels.
    """

    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    fit: str = "crop"
    bgr: bool = False

    def __post_init__(self) -> None:
        if self.fit not in FITS:
            raise InputError(f"--fit takes {' or '.join(FITS)}, not '{self.fit}'")
        if not all(map(math.isfinite, (*(self.mean or ()), *(self.std or ())))) or 0 in (self.std or ()):
            raise InputError("--mean and --std must be finite, and --std must not be 0")

    def read(self, path: Path, shape: Sequence[int | None], dtype: np.dtype) -> Array:
        """Floats, or the bytes of an 8-bit input. A size of None is the image's own."""
        sizes = [shape[0] or 1, *shape[1:]] if len(shape) > 2 else list(shape)
        sizes = sizes[1:] if sizes[:1] == [1] and len(sizes) > 2 + (sizes[-1] in (1, 3)) else sizes
        is_last = len(sizes) == 3 and sizes[2] in (1, 3)
        channels, *area = (
            [1, *sizes] if len(sizes) == 2 else [sizes[2], *sizes[:2]] if is_last else sizes or [0]
        )
        if len(area) != 2 or 1 in area or channels not in (1, 3):
            raise InputError(f"{path} is an image, but the input's shape {list(shape)} is not that of one")
        pixels = self._pixels(path, channels == 3, area[0], area[1])
        if dtype.itemsize == 1 and self.mean is None and self.std is None:
            values = (pixels ^ np.uint8(0x80 * (dtype.kind == "i"))).view(dtype)
        elif {len(self.mean or [0]), len(self.std or [1])} <= {1, channels}:
            values = ((pixels / 255 - (self.mean or 0)) / (self.std or 1)).astype(
                np.float32 if dtype.kind in "iub" else dtype
            )
        else:
            raise InputError(f"--mean and --std take one value, or one for each of {channels} channel(s)")
        values = values[..., 0] if len(sizes) == 2 else values if is_last else values.transpose(2, 0, 1)
        return np.asarray(values[None] if len(shape) > len(sizes) else values)

    def _pixels(self, path: Path, is_colour: bool, height: int | None, width: int | None) -> Array:
        from PIL import Image, ImageOps, UnidentifiedImageError

        content = io.BytesIO(read_bytes(path))
        try:
            image = ImageOps.exif_transpose(Image.open(content, formats=("PNG", "JPEG")))
            if image.mode.startswith("I"):
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image, size = (
                image.convert("RGB" if is_colour else "L"),
                (width or image.width, height or image.height),
            )
        except UnidentifiedImageError:
            raise InputError(f"cannot read {path}: it is no PNG or JPEG image") from None
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(f"cannot read the image {path}: {error}") from None
        method = Image.Resampling.BILINEAR
        pixels = np.atleast_3d(
            np.asarray(
                ImageOps.fit(image, size, method) if self.fit == "crop" else image.resize(size, method)
            )
        )
        return pixels[..., ::-1] if self.bgr else pixels


@dataclass(frozen=True)
class Picture:
    """An image as a program's only input."""

    path: Path
    preprocessing: Preprocessing = Preprocessing()


def picture_of(given: object) -> Picture | None:
    if isinstance(given, str | os.PathLike) and is_image(Path(given)):
        return Picture(Path(given))
    return given if isinstance(given, Picture) else None


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def images_in(folder: Path) -> list[Path]:
    """At any depth, in order, but for hidden ones."""
    paths = (path for path in folder.rglob("*") if is_image(path) and not path.is_dir())
    found = sorted(p for p in paths if not any(part.startswith(".") for part in p.relative_to(folder).parts))
    if not found:
        raise InputError(f"{folder} has no PNG or JPEG image")
    return found
