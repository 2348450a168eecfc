"""The testbench's timing and checks, seen by a scripted manager in place of the accelerator."""

from pathlib import Path

import numpy as np
import pytest

from tilewright.isa.errors import InputError
from tilewright.isa.execution import Job, Segment
from tilewright.sim import launch
from tilewright.sim.errors import RuleViolation, SimulationError
from tilewright.sim.runner import run_rtl

SCRIPT = {
    "READ_AT": 64,
    "READ_BEATS": 4,
    "READS": 1,
    "BURST": 1,
    "SRAM_AT": 0,
    "WRITE_AT": 256,
    "WRITE_BEATS": 2,
    "WDATA": "32'h04030201 + beat",
    "WSTRB": "4'hf",
    "WLAST": "beat == `WRITE_BEATS - 1",
    "FINISHES": 1,
}
MEMORY = np.random.default_rng(0).integers(0, 256, 8192, np.uint8)


def addresses(retired):
    return np.asarray(retired.addresses).tolist()


@pytest.fixture
def scripted(solo, tmp_path):
    def run(*, memory=MEMORY, extra="", options=None, **changes):
        macros = SCRIPT | {"IDENTITY": f"32'h{solo.identity:x}"} | changes
        text = (
            Path(__file__).with_name("scripted_top.v").read_text().replace("endmodule", f"{extra}endmodule")
        )
        rtl = tmp_path / "scripted top.v"
        rtl.write_text("".join(f"`define {name} {value}\n" for name, value in macros.items()) + text)
        job = Job(memory, (Segment(0, 4),))
        return run_rtl(solo, job, rtl=rtl, **{"simulator": "icarus", "cycle_limit": 1000} | (options or {}))

    return run


def observed(outcome):
    names = ("cycles", "read_latency", "read_span", "write_latency", "responses")
    return dict(zip(names, outcome.counters.values(), strict=False))


@pytest.mark.parametrize("simulator", ["icarus", "verilator"])
def test_memory_answers_after_32_cycles_at_one_word_a_cycle(scripted, simulator):
    outcome = scripted(options={"simulator": simulator})
    seen = observed(outcome)
    assert (seen["read_latency"], seen["read_span"], seen["write_latency"], seen["responses"]) == (
        32,
        3,
        32,
        0,
    )
    expected = MEMORY.copy()
    expected[256:264] = [1, 2, 3, 4, 2, 2, 3, 4]
    assert np.array_equal(outcome.memory, expected)
    (load,), (store,) = outcome.trace["load"], outcome.trace["store"]
    assert (load.pc, addresses(load), load.data.tolist()) == (7, [*range(16)], MEMORY[64:80].tolist())
    assert (store.pc, addresses(store)) == (9, [*range(256, 264)])
    # The requests go out in the first cycle that the counter counts.
    assert (store.cycle, load.cycle, seen["cycles"]) == (33, 36, 37)


def test_a_hundred_reads_are_in_flight_at_once(scripted):
    seen = observed(scripted(READS=100, READ_BEATS=1, options={"latency": 200}))
    assert (seen["read_latency"], seen["read_span"]) == (200, 99)


def test_a_write_response_follows_the_last_beat(scripted):
    assert observed(scripted(WRITE_BEATS=100))["write_latency"] == 100


def test_back_pressure_follows_its_seed_and_changes_only_time(scripted):
    calm, first, again, other = (
        scripted(READ_BEATS=100, WRITE_AT=1024, WRITE_BEATS=100, options={"stall": stall, "seed": seed})
        for stall, seed in [(0, 0), (0.5, 1), (0.5, 1), (0.5, 2)]
    )
    assert first.counters == again.counters != other.counters
    assert observed(first)["read_span"] > 150 and observed(first)["write_latency"] > 150
    assert np.array_equal(first.memory, calm.memory)
    assert np.array_equal(first.trace["load"][0].data, MEMORY[64:464])


def test_beyond_the_memory_is_a_decode_error(scripted):
    outcome = scripted(READ_AT=8192, WRITE_AT=8192)
    assert observed(outcome)["responses"] == 0x33
    assert np.array_equal(outcome.memory, MEMORY)


def test_the_top_of_a_large_memory_is_reached(scripted):
    memory = np.zeros(96 << 20, np.uint8)
    memory[-16:] = range(16)
    outcome = scripted(memory=memory, READ_AT=len(memory) - 16, WRITE_AT=len(memory) - 32)
    assert outcome.trace["load"][0].data.tolist() == [*range(16)]
    assert outcome.memory[-32:-28].tolist() == [1, 2, 3, 4]


def test_scratchpad_addresses_wrap(scripted, solo):
    top = solo.arch.sram_bytes
    assert addresses(scripted(SRAM_AT=top - 2, READ_BEATS=1).trace["load"][0]) == [
        top - 2,
        top - 1,
        0,
        1,
    ]


def test_a_byte_that_is_masked_off_may_be_unknown(scripted):
    outcome = scripted(WDATA="32'h11xx22xx", WSTRB="4'b1010", WRITE_BEATS=1)
    assert outcome.memory[256:260].tolist() == [MEMORY[256], 0x22, MEMORY[258], 0x11]
    assert addresses(outcome.trace["store"][0]) == [257, 259]


@pytest.mark.parametrize(
    "changes, rule",
    [
        ({"READ_AT": 4088}, "crosses a 4 KiB boundary"),
        ({"WRITE_AT": 4092}, "crosses a 4 KiB boundary"),
        ({"BURST": 0}, "not INCR"),
        ({"WLAST": 1}, "WLAST does not agree"),
        ({"WRITE_AT": 257}, "WSTRB selects a byte outside"),
        ({"WDATA": "32'h11xx2233"}, "store unit wrote a byte that is X"),
        ({"READ_AT": "32'hx"}, "request holds an X"),
        ({"READ_AT": "4 * cycles", "READS": 20, "options": {"stall": 0.5}}, "AR changed"),
        ({"WDATA": "cycles", "WRITE_BEATS": 20, "options": {"stall": 0.5}}, "W changed"),
        ({"FINISHES": 0}, "watchdog"),
    ],
)
def test_a_broken_rule_fails_the_run(scripted, changes, rule):
    with pytest.raises(RuleViolation, match=rule):
        scripted(**changes)


def test_a_design_that_stops_time_is_ended(scripted, monkeypatch):
    monkeypatch.setattr(launch, "PATIENCE_SECONDS", 2)
    with pytest.raises(SimulationError, match="stood still"):
        scripted(extra="reg spin = 0; always @(posedge running) forever spin = !spin;\n")


def test_verilog_of_another_machine_is_refused(scripted):
    with pytest.raises(InputError, match="of another machine"):
        scripted(IDENTITY=1)


def test_verilog_that_does_not_compile_is_refused(scripted):
    with pytest.raises(InputError, match="does not compile"):
        scripted(extra="not verilog\n")


@pytest.mark.parametrize("simulator", ["icarus", pytest.param("verilator", marks=pytest.mark.full)])
def test_a_waveform_holds_the_design(scripted, tmp_path, simulator):
    waveform = tmp_path / "a run.vcd"
    scripted(options={"waveform": waveform, "simulator": simulator})
    text = waveform.read_text()
    assert "read_beats" in text and text.count("\n#") > 2 * 37
