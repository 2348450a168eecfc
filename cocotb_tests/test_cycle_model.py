"""The cycle model against the RTL."""

import numpy as np
import pytest

import tilewright
from benchmarks.chips import MEMORIES
from cocotb_tests.control_programs import make_job, random_copies
from tests.support.paths import ROOT
from tilewright.golden.timing.model import run_cycle_model
from tilewright.isa.asm.assembler import assemble
from tilewright.runtime.layout import lay_out
from tilewright.sim.runner import run_rtl
from tilewright.verification.fuzz.programs.straight_line import random_job
from tilewright.verification.regress.workloads import reference_convolution

NETWORKS = ("kws_ref_model", "pretrainedResnet_quant", "vww_96_int8", "ad01_int8")
EXACT_COUNTERS = ("instructions", "mac_busy", "load_bytes", "store_bytes", "sram_reads")
GEMM = ROOT / "examples" / "asm" / "gemm.s"
CONV = "a=0 a_width=4096 stride_x=1 n=16 w=32768 w_row=16 d=65536 d_x=16"

WITHOUT_CONFLICTS = {
    "loops": """loop count=0 end=skipped
        sync
        skipped: loop count=3 end=end
        loop count=2 end=end
        add rd=r1 ra=r1 imm=8
        vfill d=r1 n0=r1""",
    "branches": """load segment=x offset=0 sram=0 size=4 signal=sequencer
        fetch rd=r1 sram=0 wait=load
        and rd=r1 ra=r1 imm=7
        again: sub rd=r1 ra=r1 imm=1
        branch condition=ge ra=r1 imm=0 target=again""",
    "full queue": "vfill d=0 n0=4000\n" + "vector.sync\n" * 40,
    "deadlock": "load segment=x offset=0 sram=0 size=64 signal=store\nvector.sync wait=load",
    "matrix": f"""conv {CONV} out_w=5 run=40 finish=0
        conv {CONV} out_w=5 run=3 start=keep has_bias=1 has_table=1 per_channel=1 bias=98304 \\
             table=98304 multipliers=98304 shifts=98304
        dwconv {CONV} out_w=20 out_h=2 run=3 kh=3 skip=1 slide=2 groups=3
        conv {CONV} out_w=300 run=16 groups=4 d_type=i32""",
    "vector": """vqadd d=65536 a=0 b=32768 n0=100 b_multiplier=1 b_shift=0
        vmul d=65536 a=0 b=32768 b_source=splat b_type=i32 n0=30 n1=3
        vfoldmax d=65536 a=0 n0=20 k0=3 k1=2
        vfoldsum d=65536 a=0 n0=20 k0=30 d_type=i32
        vlookup d=65536 a=0 n0=20 table=32768 entries=256""",
}


def case(*values, full):
    return pytest.param(*values, marks=[pytest.mark.full] * full)


def assert_counters_close(model, rtl, share):
    """`share` is of the run's cycles."""
    assert {name: model[name] for name in EXACT_COUNTERS} == {name: rtl[name] for name in EXACT_COUNTERS}
    assert model["queue_peak"] == pytest.approx(rtl["queue_peak"], abs=1)
    assert model == pytest.approx(rtl, abs=share * rtl["cycles"])


def assert_reports_close(source, machine, disable=()):
    program = tilewright.compile(source, machine, disable=disable)
    model = tilewright.run(program, machine, on="cycle")
    rtl = tilewright.run(program, machine, on="verilator", cycle_limit=2 * model.cycles)
    assert (model.fault, rtl.fault) == (None, None)
    assert_counters_close(model.counters, rtl.counters, 0.01)
    for modelled, measured in zip(model.layers, rtl.layers, strict=True):
        if measured.cycles > 2000:
            assert modelled.cycles == pytest.approx(measured.cycles, rel=0.05), measured.name


def retirements(outcome):
    return {unit: [(r.pc, r.cycle) for r in retired] for unit, retired in outcome.trace.items()}


@pytest.mark.parametrize("name", WITHOUT_CONFLICTS)
def test_small_programs_without_conflicts_are_exact(g2, name):
    text = f".input x i8[64]\n{WITHOUT_CONFLICTS[name]}\nend: halt"
    (kernel,) = assemble(g2, text, "test.s").steps
    job = lay_out(g2, kernel, {"x": np.full(64, 3, np.int8)})
    model, rtl = run_cycle_model(g2, job), run_rtl(g2, job)
    assert (model.fault, model.fault_pc) == (rtl.fault, rtl.fault_pc)
    assert retirements(model) == retirements(rtl)
    assert model.counters == rtl.counters


@pytest.mark.parametrize("latency", [case(latency, full=latency != 100) for latency in (1, 32, 100)])
def test_copies_at_any_alignment_and_latency(g2, latency):
    job = make_job(g2, random_copies(g2, np.random.default_rng(0), 60))
    model, rtl = run_cycle_model(g2, job, latency=latency), run_rtl(g2, job, latency=latency)
    assert_counters_close(model.counters, rtl.counters, 0.01)


@pytest.mark.parametrize(
    "name, seed",
    [case(name, seed, full=(name, seed) != ("g2", 0)) for name in ("tiny", "g1", "g2") for seed in range(3)],
)
def test_random_programs_crowded_into_two_banks(request, name, seed):
    machine = request.getfixturevalue(name)
    job = random_job(machine, seed, length=400)
    assert_counters_close(run_cycle_model(machine, job).counters, run_rtl(machine, job).counters, 0.02)


@pytest.mark.parametrize(
    "name, network, disabled",
    [
        case(name, network, disabled, full=name != "g2" or disabled not in ("", "residency"))
        for name in ("g1", "g2")
        for network in NETWORKS
        for disabled in ("", "bank-placement", "residency", "ping-pong", "all")
    ],
)
def test_networks(request, models, name, network, disabled):
    assert_reports_close(models / f"{network}.tflite", request.getfixturevalue(name), disabled.split())


@pytest.mark.full
def test_the_hand_written_gemm(g2):
    assert_reports_close(GEMM, g2)


@pytest.mark.full
def test_the_reference_convolution(g2, tmp_path):
    (tmp_path / "convolution.tflite").write_bytes(reference_convolution())
    assert_reports_close(tmp_path / "convolution.tflite", g2)


@pytest.mark.parametrize(
    "settings, network",
    [
        case(settings, network, full=network != NETWORKS[0] or settings != MEMORIES[1])
        for settings in MEMORIES
        for network in NETWORKS
    ],
)
def test_networks_under_other_memories(models, g2, settings, network):
    machine = tilewright.load_machine("g2", settings=settings.split())
    path = models / f"{network}.tflite"
    verification = tilewright.verify(path, machine, waveform=False)
    assert verification.match
    cycles = verification.report.cycles
    assert tilewright.run(path, machine, on="cycle").cycles == pytest.approx(cycles, rel=0.03)
    usual = tilewright.run(path, g2, on="cycle").cycles
    assert (cycles < usual) == (settings == MEMORIES[0])
    if settings == "sram.ports=1":
        assert cycles <= 1.08 * usual
