"""The compressed JSON part of a `.twx` file: all of a program but its code, constants and payloads."""

import dataclasses
import json
import zlib
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tilewright.isa.binary.checks import ProgramError
from tilewright.isa.binary.program import Binding, HostStep, Kernel, Layer, Origin, Program, State, TensorInfo
from tilewright.isa.diagnostics import quote
from tilewright.isa.errors import InputError

MAX_METADATA_BYTES = 48 << 20
# Parsing takes memory by the value, so a flood of tiny ones has a limit of its own.
MAX_METADATA_VALUES = 5_000_000


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class _KernelRecord(_Record):
    step: Literal["kernel"]
    scratch_bytes: int
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    origins: Annotated[list[tuple[int, Origin]], Field(fail_fast=True)]
    checks: Annotated[list[tuple[int, str]], Field(fail_fast=True, default_factory=list)]


class _HostRecord(_Record):
    step: Literal["host"]
    kind: str
    layer: int
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    attributes: dict[str, int | float | str]


class _Metadata(_Record):
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    steps: list[Annotated[_KernelRecord | _HostRecord, Field(discriminator="step")]]
    layers: tuple[Layer, ...]
    state: tuple[State, ...] = ()


def pack_metadata(program: Program) -> bytes:
    record = {
        "inputs": program.inputs,
        "outputs": program.outputs,
        "steps": [_step_record(step) for step in program.steps],
        "layers": program.layers,
        **({"state": program.state} if program.state else {}),
    }
    text = json.dumps(record, default=_plain, separators=(",", ":"), sort_keys=True).encode()
    if _too_large(text):
        raise InputError("the program has more instructions than a .twx file can describe; split the model")
    return zlib.compress(text)


def unpack_program(packed: bytes, arch: str, identity: int, blobs: Sequence[tuple[bytes, bytes]]) -> Program:
    """Joins the metadata with each step's code and its constants or payload."""
    metadata = _parse(packed)
    if len(metadata.steps) != len(blobs):
        raise ProgramError("its metadata and its step table count different steps")
    steps = tuple(
        Kernel(
            code, data, step.scratch_bytes, step.inputs, step.outputs, dict(step.origins), dict(step.checks)
        )
        if isinstance(step, _KernelRecord)
        else HostStep(step.kind, step.layer, step.inputs, step.outputs, step.attributes, data)
        for step, (code, data) in zip(metadata.steps, blobs, strict=True)
    )
    return Program(
        arch, identity, metadata.inputs, metadata.outputs, steps, metadata.layers, state=metadata.state
    )


def _step_record(step: Kernel | HostStep) -> dict[str, object]:
    record: dict[str, object] = {"inputs": step.inputs, "outputs": step.outputs}
    if isinstance(step, Kernel):
        origins = sorted(step.origins.items())
        record |= {"checks": sorted(step.checks.items())} if step.checks else {}
        return record | {"step": "kernel", "scratch_bytes": step.scratch_bytes, "origins": origins}
    attributes = {key: int(v) if isinstance(v, bool) else v for key, v in step.attributes.items()}
    return record | {"step": "host", "kind": step.kind, "layer": step.layer, "attributes": attributes}


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if dataclasses.is_dataclass(value):
        return {key: item for key, item in vars(value).items() if item is not None}
    raise TypeError(f"a program cannot hold {value!r}")


def _too_large(text: bytes) -> bool:
    return len(text) > MAX_METADATA_BYTES or text.count(b",") + text.count(b"[") > MAX_METADATA_VALUES


def _parse(packed: bytes) -> _Metadata:
    decompressor = zlib.decompressobj()
    try:
        text = decompressor.decompress(packed, MAX_METADATA_BYTES + 1)
    except zlib.error:
        raise ProgramError("its metadata does not decompress") from None
    if _too_large(text):
        raise ProgramError("its metadata is larger than the limit")
    if not decompressor.eof or decompressor.unused_data:
        raise ProgramError("its metadata has the wrong length")
    try:
        return _Metadata.model_validate_json(text)
    except ValidationError as error:
        # Listing a flood of errors would cost more than finding them did.
        if error.error_count() > 1000:
            raise ProgramError("its metadata is invalid") from None
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise ProgramError(f"its metadata is invalid at {quote(place)}: {quote(first['msg'])}") from None
