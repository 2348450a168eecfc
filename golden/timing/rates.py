"""How long an instruction occupies its unit when nothing stalls it."""

import math
from collections.abc import Mapping

from tilewright.isa.machine import Architecture, InstructionSpec

#: Cycles from a request to external memory to its answer, by the measuring rules.
MEMORY_LATENCY = 32

Fields = Mapping[str, int]


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def element_bytes(dtype_code: int) -> int:
    return 1 << (dtype_code >> 1)


def vector_lanes(arch: Architecture, widest_bytes: int) -> int:
    return min(arch.vector_lanes, arch.line_bytes // widest_bytes)


def drain_steps(arch: Architecture, channels: int, result_bytes: int) -> int:
    """Cycles that the drain takes for one pixel of a group."""
    return ceil_div(channels, min(arch.drain_lanes, arch.line_bytes // result_bytes))


def depthwise_row_steps(out_w: int, slide: int, run: int, skip: int) -> int:
    return (out_w - 1) * slide + run - skip


def matrix_passes(arch: Architecture, action: str, f: Fields) -> tuple[int, int]:
    """The passes of one group, and the vectors that enter the array in each."""
    if action == "depthwise":
        return f["kh"] * f["kw"], f["out_h"] * depthwise_row_steps(
            f["out_w"], f["slide"], f["run"], f["skip"]
        )
    return f["kh"] * f["kw"] * ceil_div(f["run"], arch.rows), f["out_h"] * f["out_w"]


def vector_steps(arch: Architecture, spec: InstructionSpec, f: Fields) -> int:
    types = [f[name] for name in ("d_type", "a_type", "b_type") if name in f]
    lanes = 1 if spec.action == "lookup" else vector_lanes(arch, element_bytes(max(types)))
    return ceil_div(f["n0"], lanes) * f["n1"] * f["n2"] * f.get("k0", 1) * f.get("k1", 1)


def copy_beats(arch: Architecture, f: Fields) -> int:
    """Bus words of a load or store, for a segment that starts on one."""
    bus = arch.bus_bytes
    # The alignment of rows repeats within `bus` of them.
    planes, rows = (
        [(i * f[stride], ceil_div(f[count] - i, bus)) for i in range(min(f[count], bus))]
        for count, stride in (("n2", "offset2"), ("n1", "offset1"))
    )
    return sum(
        ceil_div((f["offset"] + plane + row) % bus + f["size"], bus) * math.prod((plane_count, row_count))
        for plane, plane_count in planes
        for row, row_count in rows
    )


def busy_cycles(arch: Architecture, spec: InstructionSpec, f: Fields) -> int:
    if spec.action in ("load", "store"):
        return copy_beats(arch, f)
    if spec.action in ("conv", "depthwise"):
        passes, vectors = matrix_passes(arch, spec.action, f)
        draining = (
            f["finish"] * f["out_h"] * f["out_w"] * drain_steps(arch, f["n"], element_bytes(f["d_type"]))
        )
        return f["groups"] * max(passes * max(vectors, arch.rows), draining)
    return vector_steps(arch, spec, f) if spec.unit == "vector" else 1
