"""Random machines on RTL. Icarus starts at once, where a Verilator build would take minutes for each."""

from itertools import count, islice

import pytest

import tilewright
from tests.compiler.checks import instructions
from tests.support.every_unit import every_unit
from tilewright.machines.sampling import random_machine, random_sizes

BOUNDS = {"max_macs": 1024, "max_float_macs": 256}


def is_quick_to_generate(seed):
    """Amaranth's time goes with the byte-wide memories and the lanes; the most of both takes minutes."""
    sizes = random_sizes(seed, **BOUNDS)
    line = 1 << (max(sizes["array.rows"], sizes["array.cols"], sizes["bus.bits"] // 8) - 1).bit_length()
    lanes = (sizes["vector.lanes"] + sizes["drain.lanes"]) * (1 + sizes["float"])
    return sizes["sram.banks"] * line / 16 + lanes <= 24


def smallest_on_several_cores(machine):
    for height in (2, 4, 6, 8, 12, 16, 32):
        source = every_unit(machine, height)
        names = {one.name for one in instructions(machine, tilewright.compile(source, machine))}
        if machine.arch.cores == 1 or "load.await" in names:
            break
    return source, names


@pytest.mark.full
@pytest.mark.parametrize("seed", list(islice(filter(is_quick_to_generate, count()), 20)))
def test_verify(seed, tmp_path):
    machine, _ = random_machine(seed, tmp_path, **BOUNDS)
    source, names = smallest_on_several_cores(machine)
    assert {"conv", "dwconv", "vadd", "vscale"} <= names
    assert ({"fconv", "vfmul"} <= names) == machine.arch.floats
    assert ({"spawn", "load.await", "store.post"} <= names) == (machine.arch.cores > 1)
    verification = tilewright.verify(
        source,
        machine,
        simulator="icarus",
        seed=seed,
        allow_host=False,
        waveform=False,
        keep=tmp_path / "kept",
    )
    assert verification.match, verification.mismatch
    assert verification.oracle and verification.report.fault is None
    modelled = tilewright.run(source, machine, on="cycle").cycles
    assert modelled == pytest.approx(verification.report.cycles, rel=0.03)
