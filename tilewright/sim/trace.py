"""Reads the logs of `tb_trace.v`."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright.isa.execution import Retired
from tilewright.isa.numbers import ceil_div, round_up
from tilewright.isa.resources import check_room, no_room
from tilewright.sim.errors import SimulationError

RETIREMENT = np.dtype([("time", "<u4"), ("pc", "<u4")])
_COUNTS = np.dtype([("writes", "<u4"), ("retirements", "<u4")])
_CHUNK_RECORDS = 1 << 16


@dataclass(frozen=True)
class LineWrites:
    """The addresses of masked writes to lines, which take far less room than one for each byte."""

    starts: NDArray[np.uint32]
    masks: NDArray[np.uint8]
    line_bytes: int
    wrap: int

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[np.int64]:
        lines = self.starts[:, None] + np.arange(self.line_bytes)
        addresses: NDArray[np.int64] = lines[_written(self.masks, self.line_bytes)]
        return addresses % self.wrap if addresses.max(initial=0) >= self.wrap else addresses


@dataclass(frozen=True)
class TimedRetired(Retired):
    """Also knows the cycle and the byte mask of each write."""

    write_cycles: NDArray[np.uint32] = field(default_factory=lambda: np.zeros(0, np.uint32))
    masks: NDArray[np.uint8] = field(default_factory=lambda: np.zeros((0, 1), np.uint8))

    def cycle_of(self, byte: int) -> int | None:
        """When byte number `byte` of `data` was written; the retirement, if there is no such byte."""
        ends = np.cumsum(np.bitwise_count(self.masks).sum(axis=1))
        write = int(np.searchsorted(ends, byte, side="right"))
        return int(self.write_cycles[write]) if write < len(self.write_cycles) else self.cycle


def write_record(line_bytes: int) -> np.dtype[np.void]:
    mask_bytes, data_bytes = ceil_div(line_bytes, 32) * 4, round_up(line_bytes, 4)
    return np.dtype(
        [("time", "<u4"), ("address", "<u4"), ("mask", "u1", mask_bytes), ("data", "u1", data_bytes)]
    )


def read_trace(
    folder: Path,
    unit: str,
    consumed: Counter[str],
    *,
    line_bytes: int,
    wrap: int,
    start_time: int,
    cycles: int,
    faulted: bool,
) -> list[Retired]:
    """The unit's retired instructions. Addresses wrap at `wrap`, and cycle 0 is the log's `start_time`.

    `consumed` has the bytes of each log that earlier runs wrote.
    """
    retired_log, write_log = f"{unit}.retirements", f"{unit}.writes"
    _check_whole(folder, unit, consumed, line_bytes)
    retirements = np.fromfile(folder / retired_log, RETIREMENT, offset=consumed[retired_log])
    times, starts, masks, data = _read_writes(folder / write_log, consumed[write_log], line_bytes)

    def to_cycles(times: NDArray[np.uint32]) -> NDArray[np.uint32]:
        return np.clip(times.astype(np.int64) - start_time, 0, cycles).astype(np.uint32)

    ends = np.searchsorted(times, retirements["time"], side="right").tolist()
    retired: list[Retired] = []
    first = first_byte = 0
    for pc, cycle, end in zip(
        retirements["pc"].tolist(), to_cycles(retirements["time"]).tolist(), ends, strict=True
    ):
        own = slice(first, end)
        end_byte = first_byte + int(np.bitwise_count(masks[own]).sum())
        addresses = LineWrites(starts[own], masks[own], line_bytes, wrap)
        retired.append(
            TimedRetired(pc, addresses, data[first_byte:end_byte], cycle, to_cycles(times[own]), masks[own])
        )
        first, first_byte = end, end_byte
    if not faulted and (stray := data.size - first_byte):
        raise SimulationError(f"the {unit} unit wrote {stray} bytes after its last instruction retired")
    return retired


def _check_whole(folder: Path, unit: str, consumed: Counter[str], line_bytes: int) -> None:
    """By the testbench's own counts, as a disk that was full for a moment leaves no other sign."""
    counts = (folder / f"{unit}.counts").read_bytes()[consumed[f"{unit}.counts"] :]
    if counts and len(counts) % _COUNTS.itemsize == 0:
        writes, retirements = np.frombuffer(counts, _COUNTS)[-1].tolist()
        sizes = {
            folder / f"{unit}.writes": writes * write_record(line_bytes).itemsize,
            folder / f"{unit}.retirements": retirements * RETIREMENT.itemsize,
        }
        # A log that is not wanted goes to the null device.
        if all(log.is_char_device() or log.stat().st_size >= size for log, size in sizes.items()):
            return
    check_room(folder)
    raise no_room(folder, "the simulator's log is cut off, so the disk was full")


def _read_writes(
    path: Path, offset: int, line_bytes: int
) -> tuple[NDArray[np.uint32], NDArray[np.uint32], NDArray[np.uint8], NDArray[np.uint8]]:
    """Each write's time, address and mask, and all the bytes written. The log is never held whole."""
    record = write_record(line_bytes)
    count = (path.stat().st_size - offset) // record.itemsize
    times, starts = np.empty(count, np.uint32), np.empty(count, np.uint32)
    masks = np.empty((count, ceil_div(line_bytes, 8)), np.uint8)
    data = bytearray()
    with path.open("rb") as file:
        file.seek(offset)
        for first in range(0, count, _CHUNK_RECORDS):
            chunk = np.fromfile(file, record, min(_CHUNK_RECORDS, count - first))
            part = slice(first, first + len(chunk))
            times[part], starts[part] = chunk["time"], chunk["address"]
            masks[part] = chunk["mask"][:, : masks.shape[1]]
            data += chunk["data"][:, :line_bytes][_written(masks[part], line_bytes)].tobytes()
    return times, starts, masks, np.frombuffer(data, np.uint8)


def _written(masks: NDArray[np.uint8], line_bytes: int) -> NDArray[np.bool]:
    return np.unpackbits(masks, axis=1, count=line_bytes, bitorder="little").view(bool)
