"""What a comparison needs of a profile. It is read from a profile's JSON, which its page holds too."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from tilewright.analysis.profiling.causes import CAUSES
from tilewright.analysis.profiling.matching import layer_keys
from tilewright.isa.diagnostics import quote
from tilewright.isa.errors import InputError
from tilewright.isa.textfile import read_text

VERSION_KEY, VERSION = "profile_version", 1
_MAX_BYTES = 1 << 26
_IN_PAGE = re.compile(r'<script type="application/json" id="profile">([^<]*)</script>')
_PAGE_SUFFIXES = ".html", ".htm"

Count = Annotated[int, Field(ge=0, lt=1 << 63)]


class _Timed(BaseModel):
    model_config = ConfigDict(frozen=True)

    cycles: Count
    causes: dict[str, Count]

    @field_validator("causes")
    @classmethod
    def _known(cls, causes: dict[str, int]) -> dict[str, int]:
        if unknown := sorted(causes.keys() - CAUSES.keys()):
            raise ValueError(f"{quote(unknown[0])} is no cause")
        return causes


class SavedLayer(_Timed):
    name: str
    op: str


class SavedFault(BaseModel):
    name: str


class SavedRun(_Timed):
    file: str
    arch: str
    on: Literal["cycle", "verilator", "icarus"]
    machine: dict[str, str]
    host_ops: list[str]
    counters: dict[str, Count]
    layers: list[SavedLayer]
    fault: SavedFault | None


class LayerPair(NamedTuple):
    """A layer that only one run has is None in the other."""

    ours: SavedLayer | None
    theirs: SavedLayer | None


def paired_layers(ours: SavedRun, theirs: SavedRun) -> list[LayerPair]:
    """In our order, and then those that only they have."""
    others = dict(zip(layer_keys(theirs.layers), theirs.layers, strict=True))
    keyed = zip(layer_keys(ours.layers), ours.layers, strict=True)
    pairs = [LayerPair(layer, others.pop(key, None)) for key, layer in keyed]
    return pairs + [LayerPair(None, layer) for layer in others.values()]


def read_saved(path: Path) -> SavedRun | None:
    """None if the file can only be an architecture."""
    if path.suffix.lower() not in (".json", *_PAGE_SUFFIXES):
        return None
    text = read_text(path, limit=_MAX_BYTES)
    if path.suffix.lower() in _PAGE_SUFFIXES:
        if not (found := _IN_PAGE.search(text)):
            raise InputError(f"{path} is not a page that `tilewright profile` wrote, or it is cut off")
        text = found[1]
    data = _parsed(text, path)
    if not isinstance(data, dict) or VERSION_KEY not in data:
        if isinstance(data, dict) and not data.keys() & {"layers", "traceEvents"}:
            return None
        raise InputError(f"{path} is no profile; save one with `tilewright profile --json` or `-o F.html`")
    if data[VERSION_KEY] != VERSION:
        raise InputError(
            f"{path} is a profile of version {json.dumps(data[VERSION_KEY]):.20}, and only version {VERSION} "
            "can be read; make it again"
        )
    try:
        return SavedRun.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def _parsed(text: str, path: Path) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: it is not JSON: {error}") from None
