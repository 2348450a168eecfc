"""Reads the logs of `tb_trace.v`."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tilewright.isa.execution import Retired
from tilewright.sim.errors import SimulationError

_RETIREMENT = np.dtype([("time", "<u4"), ("pc", "<u4")])
_CHUNK_RECORDS = 1 << 16


@dataclass(frozen=True)
class TimedRetired(Retired):
    """Also knows the cycle of each write, and how many bytes had been written by its end."""

    write_cycles: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    write_ends: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))

    def cycle_of(self, byte: int) -> int | None:
        """When byte number `byte` of `data` was written; the retirement, if there is no such byte."""
        write = int(np.searchsorted(self.write_ends, byte, side="right"))
        return int(self.write_cycles[write]) if write < len(self.write_cycles) else self.cycle


def write_record(line_bytes: int) -> np.dtype[np.void]:
    mask_bytes, data_bytes = -(-line_bytes // 32) * 4, -(-line_bytes // 4) * 4
    return np.dtype(
        [("time", "<u4"), ("address", "<u4"), ("mask", "u1", mask_bytes), ("data", "u1", data_bytes)]
    )


def read_trace(
    folder: Path, unit: str, *, line_bytes: int, wrap: int, start_time: int, cycles: int, faulted: bool
) -> list[Retired]:
    """The unit's retired instructions. Addresses wrap at `wrap`, and cycle 0 is the log's `start_time`."""
    retirements = np.fromfile(folder / f"{unit}.retirements", _RETIREMENT)
    writes = np.fromfile(folder / f"{unit}.writes", write_record(line_bytes))
    byte_ends = np.cumsum(np.bitwise_count(writes["mask"]).sum(axis=1), dtype=np.int64)
    byte_bounds = np.concatenate([[0], byte_ends])
    addresses, data = np.empty(byte_bounds[-1], np.int64), np.empty(byte_bounds[-1], np.uint8)
    # In chunks, as the temporaries are many times the size of the log.
    for first in range(0, len(writes), _CHUNK_RECORDS):
        chunk = writes[first : first + _CHUNK_RECORDS]
        written = np.unpackbits(chunk["mask"], axis=1, count=line_bytes, bitorder="little").view(bool)
        part = slice(byte_bounds[first], byte_bounds[first + len(chunk)])
        addresses[part] = (chunk["address"][:, None] + np.arange(line_bytes))[written] % wrap
        data[part] = chunk["data"][:, :line_bytes][written]

    def to_cycles(times: NDArray[np.uint32]) -> NDArray[np.int64]:
        return np.clip(times.astype(np.int64) - start_time, 0, cycles)

    bounds = [0, *np.searchsorted(writes["time"], retirements["time"], side="right").tolist()]
    if not faulted and (stray := byte_bounds[-1] - byte_bounds[bounds[-1]]):
        raise SimulationError(f"the {unit} unit wrote {stray} bytes after its last instruction retired")
    write_cycles = to_cycles(writes["time"])
    retired: list[Retired] = []
    for pc, cycle, first, end in zip(
        retirements["pc"].tolist(), to_cycles(retirements["time"]).tolist(), bounds, bounds[1:], strict=False
    ):
        part = slice(byte_bounds[first], byte_bounds[end])
        own_ends = byte_ends[first:end] - part.start
        retired.append(
            TimedRetired(pc, addresses[part], data[part], cycle, write_cycles[first:end], own_ends)
        )
    return retired
