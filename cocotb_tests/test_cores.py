"""Several cores, on the RTL, the golden model and the cycle model."""

import numpy as np
import pytest

import tilewright
from cocotb_tests.control_programs import RESULT, SOURCE, assert_same, make_job, op
from tilewright.golden.machine.races import RaceError
from tilewright.golden.machine.run import run_golden
from tilewright.golden.timing.model import run_cycle_model
from tilewright.sim.design import accelerator_verilog
from tilewright.sim.runner import run_rtl
from tilewright.verification.regress.workloads import convolution

SPAWN, HALT = op("spawn", core=1, target="second"), op("halt")


def load(segment, offset, size=100, **more):
    return op("load", segment=segment, offset=offset, sram=0, size=size, **more)


def store(offset, size=100, **more):
    return op("store", segment=RESULT, offset=offset, sram=0, size=size, **more)


def relay(*, ordered):
    """Core 1 copies a part of the source, and core 0 copies that copy."""
    first = [op("load.await", from_cores=2)] * ordered + [
        load(RESULT, 0, signal="store"),
        store(500, wait="load"),
    ]
    second = [load(SOURCE, 7, signal="store"), store(0, wait="load"), op("store.post", to_cores=1)]
    return [SPAWN, *first, HALT, "second", *second, HALT]


def ending(outcome):
    return outcome.fault, outcome.fault_core, outcome.fault_pc


@pytest.mark.parametrize("stall", [0.0, 0.5])
def test_a_token_passes_data_from_core_to_core(tiny, stall):
    job = make_job(tiny, relay(ordered=True))
    rtl = run_rtl(tiny, job, stall=stall)
    assert_same(rtl, run_golden(tiny, job))
    source, result = (job.segments[number].base for number in (SOURCE, RESULT))
    np.testing.assert_array_equal(rtl.memory[result + 500 :][:100], job.memory[source + 7 :][:100])
    assert stall or run_cycle_model(tiny, job).counters["cycles"] == rtl.counters["cycles"]


def test_without_the_token_it_is_a_race(tiny):
    with pytest.raises(
        RaceError, match=r"on core 1: it writes external byte .* on core 0 reads.*load\.await"
    ):
        run_golden(tiny, make_job(tiny, relay(ordered=False)))


@pytest.mark.parametrize("unit", ["load", "store"])
def test_the_bus_is_shared_fairly_and_contention_is_counted(tiny, unit):
    def work(offset):
        return load(SOURCE, offset, 5000) if unit == "load" else store(offset, 5000)

    job = make_job(tiny, [SPAWN, work(0), HALT, "second", work(6000), HALT])
    rtl, model = run_rtl(tiny, job), run_cycle_model(tiny, job)
    words = 2 * 5000 // tiny.arch.bus_bytes
    first, second = (rtl.trace[queue][0].cycle for queue in (unit, f"core1_{unit}"))
    # One core alone would finish in half the time; the first has only the start of the second to itself.
    assert 0.85 * words < first < second < 1.1 * words
    assert 0.8 * words < rtl.counters["bus_contention"] <= words + 32
    assert model.counters == pytest.approx(rtl.counters, abs=0.15 * words)
    assert model.counters["cycles"] == pytest.approx(rtl.counters["cycles"], rel=0.01)
    assert run_rtl(tiny, make_job(tiny, [work(0), HALT])).counters["bus_contention"] == 0


@pytest.mark.parametrize(
    "first, second, expected",
    [
        (["spin", op("branch", target="spin")], [load(SOURCE, 1 << 20)], ("segment_range", 1, 7)),
        ([load(SOURCE, 1 << 20)], [op("load.await", from_cores=1)], ("segment_range", 0, 3)),
        ([], [op("load.await", from_cores=1)], ("deadlock", 1, 4)),
        ([op("load.await", from_cores=2)], [op("load.await", from_cores=1)], ("deadlock", 0, 3)),
        ([op("spawn", core=1, target=1 << 20)], [op("spawn", core=1, target=1 << 20)], (None, 0, 0)),
    ],
)
def test_a_fault_stops_every_core_and_names_its_own(tiny, first, second, expected):
    job = make_job(tiny, [SPAWN, *first, HALT, "second", *second, HALT])
    outcomes = run_rtl(tiny, job, cycle_limit=2000), run_golden(tiny, job), run_cycle_model(tiny, job)
    assert [ending(outcome) for outcome in outcomes] == [expected] * 3


def test_the_report_names_the_core(tiny, tmp_path):
    path = tmp_path / "stuck.s"
    path.write_text(".version 1\nspawn core=1 target=other\nhalt\nother: load.await from_cores=1\nhalt\n")
    verification = tilewright.verify(path, tiny)
    assert verification.match
    assert "deadlock at pc 4 on core 1: load.await" in str(verification.report.fault)


def test_a_sharded_network_is_right_and_faster(tiny, tmp_path):
    path = tmp_path / "chain.tflite"
    path.write_bytes(convolution(12, 8, 8, 3, 3))
    verification = tilewright.verify(path, tiny)
    assert verification.match
    cycles = verification.report.cycles
    assert tilewright.run(path, tiny, on="cycle").cycles == pytest.approx(cycles, rel=0.03)
    assert tilewright.run(path, tiny, on="cycle", disable=["sharding"]).cycles > 1.7 * cycles


def test_the_core_is_written_once(tiny):
    verilog = accelerator_verilog(tiny)
    assert verilog.count("module tilewright_core(") == 1
    assert verilog.count("  tilewright_core ") == tiny.arch.cores
