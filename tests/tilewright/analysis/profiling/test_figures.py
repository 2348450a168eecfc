"""A profile's numbers agree with the counters, with `run`, and with each other."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import tilewright
from tests.support.paths import DIGITS, OVERLAYS
from tilewright.analysis.profiling import charts, scratchpad
from tilewright.analysis.profiling.page import page_bytes
from tilewright.analysis.profiling.what_if import default_what_ifs
from tilewright.isa.asm.assembler import assemble


def check_sums(profile):
    data = profile.to_json()
    counters, layers = data["counters"], data["layers"]
    assert sum(layer["cycles"] for layer in layers) == data["cycles"] == counters["cycles"]
    assert sum(kind["cycles"] for kind in data["operators"]) == data["cycles"]
    assert sum(data["causes"].values()) == sum(data["limits"].values()) == data["modelled_cycles"]
    modelled = [layer.cycles for layer in profile.recording.modelled.layers]
    assert [sum(layer["causes"].values()) for layer in layers] == modelled
    for moved in ("load_bytes", "store_bytes"):
        assert (
            sum(each[moved] for each in layers) == sum(each[moved] for each in data["dma"]) == counters[moved]
        )


def test_a_model_has_the_figures_of_run(digits, g1):
    check_sums(digits)
    ran, data = tilewright.run(DIGITS, g1, on="cycle").to_json(), digits.to_json()
    assert [{key: ours[key] for key in ran["layers"][0]} for ours in data["layers"]] == ran.pop("layers")
    assert {key: data[key] for key in ran} == ran


def test_the_timeline_is_as_busy_as_the_counters_say(digits):
    busy, counters = Counter(), digits.report.counters
    for each in digits.recording.activities:
        busy[each.issued.spec.unit] += each.end - each.first
    for strip in charts.unit_strips(digits):
        assert busy[strip.label] == counters[f"{strip.label}_busy"] == round(strip.mean * digits.cycles)
    for strip in charts.bus_strips(digits):
        assert round(strip.mean * digits.cycles * 4) == counters[f"{strip.label}_bytes"]


def test_a_prediction_is_what_the_changed_machine_gives(digits):
    assert len(digits.what_ifs) == 2 and digits.best_what_if
    for each in digits.what_ifs:
        report = tilewright.run(
            DIGITS, tilewright.load_machine("g1", settings=each.change.settings), on="cycle"
        )
        assert (each.cycles, each.layer_cycles) == (report.cycles, tuple(n.cycles for n in report.layers))


def test_the_advice_holds_when_a_size_was_cut_down_to_fit(assembly):
    narrow = ["array.cols=8"]
    program = assembly("conv a=0 a_width=4096 w=65536 w_row=16 n=8 d=131072 out_w=1 run=1024")
    (tried,) = tilewright.profile(program, tilewright.load_machine(settings=narrow), what_ifs=1).what_ifs
    assert tried.change.settings == ("array.cols=16", "drain.lanes=16")


def test_the_rtl_gives_the_figures_and_the_model_is_named_for_the_rest(g1):
    result = tilewright.profile(DIGITS, g1, on="verilator", what_ifs=0)
    check_sums(result)
    assert result.report.counters == tilewright.run(DIGITS, g1, on="verilator").counters
    sources = result.to_json()["sources"]
    assert (sources["cycles"], sources["causes"]) == ("RTL on Verilator", "cycle model")
    for section in page_bytes(result).decode().split("<section")[1:]:
        heading, name = section.partition("</h2>")[0], section.split('"')[1]
        assert ("RTL on Verilator" in heading) == (name not in ("what-ifs", "causes")), name
        assert ("cycle model" in heading) == (name != "stalls"), name


def test_an_rtl_that_is_slower_than_the_model_is_shown_as_it_is(assembly, g1, monkeypatch):
    from tilewright.sim.plan import Conditions

    monkeypatch.setattr("tilewright.sim.plan.Conditions", lambda limit: Conditions(limit, latency=200))
    result = tilewright.profile(
        assembly("load segment=x offset=0 sram=0 size=64"), g1, on="verilator", what_ifs=0
    )
    check_sums(result)
    assert result.cycles > result.recording.activities[0].end > result.modelled_cycles + 300


def test_several_cores(tiny):
    result = tilewright.profile(DIGITS, tiny, what_ifs=0)
    check_sums(result)
    assert {each.issued.core for each in result.recording.activities} == {0, 1}
    # A wait for the other core leads on to its work.
    assert len({each.issued.core for each in result.recording.path if each.issued}) == 2
    assert result.causes["issue"] < 0.1 * result.cycles
    assert sum(copy["bytes"] for copy in result.to_json()["copies"] if "external" in copy["kind"]) > 0


def test_host_work_is_listed_between_its_kernels(with_host_step, g2):
    result = tilewright.profile(with_host_step, g2, what_ifs=0)
    check_sums(result)
    first, host, _ = result.layers
    assert (host.on_host, host.cycles, host.limit) == (True, 0, None)
    step = {"layer": 1, "cycle": first.cycles, "input_bytes": 256, "output_bytes": 256}
    assert result.to_json()["host_work"] == [step]
    assert all((each.first >= first.cycles) == (each.kernel == 1) for each in result.recording.activities)


def test_a_kernel_steers_by_what_the_one_before_computed(g2):
    doubling = """.input x i32[1]\n.output n i32[1]
        load segment=x offset=0 sram=0 size=4 signal=vector
        vadd d=8 a=0 b=0 n0=1 d_type=i32 a_type=i32 b_type=i32 wait=load signal=store
        store segment=n offset=0 sram=8 size=4 wait=vector\nhalt"""
    looping = """.input n i32[1]
        load segment=n offset=0 sram=0 size=4 signal=sequencer
        fetch rd=r1 sram=0 wait=load
        loop count=r1 end=done\nvfill d=64 n0=800\ndone: halt"""
    first, second = (assemble(g2, text, "kernel.s") for text in (doubling, looping))
    program = replace(first, steps=first.steps + second.steps)
    result = tilewright.profile(program, g2, inputs=np.int32([7]), what_ifs=0)
    check_sums(result)
    assert sum(each.issued.spec.name == "vfill" for each in result.recording.activities) == 14


def test_copies_are_counted_and_conversions_are_not(assembly, g2):
    program = assembly("vmov d=40000 a=0 n0=800\nvmov d=80000 a=0 n0=100 d_type=i32")
    (copy,) = tilewright.profile(program, g2, what_ifs=0).to_json()["copies"]
    assert (copy["kind"], copy["bytes"]) == ("within the scratchpad", 800)


def test_the_map_shows_bytes_from_their_write_to_their_last_read(assembly, g2):
    steps = """load segment=x offset=0 sram=0 size=32768 signal=vector
        vmov d=65536 a=0 n0=32768 wait=load signal=store
        store segment=y offset=0 sram=65536 size=32768 wait=vector"""
    result = tilewright.profile(assembly(steps), g2, what_ifs=0)
    grid = scratchpad.occupancy(result.recording.activities, g2.arch.sram_bytes, result.cycles, (8, 30))
    in_each_third = grid[:, 5::10].tolist()
    assert in_each_third[0] == [scratchpad.LOADED, scratchpad.LOADED, scratchpad.FREE]
    assert in_each_third[2] == [scratchpad.FREE, scratchpad.COMPUTED, scratchpad.COMPUTED]
    assert not np.delete(grid, [0, 2], axis=0).any()


def test_the_roofline_has_its_ridge_and_its_dots_in_place(digits):
    plot = charts.roofline(digits, digits.layers)
    assert plot.roof[1] == (plot.x(64 / 4), plot.y(64))
    layer, x, y, *_ = plot.dots[0]
    assert (x, y) == (plot.x(layer.macs / layer.load_bytes), plot.y(layer.macs / layer.cycles))


def test_the_page_does_not_grow_with_the_instructions(assembly, g2):
    body = "end=done\nload segment=x offset=0 sram=0 size=64\nvfill d=40000 n0=99\ndone:"
    result = tilewright.profile(assembly(f"loop count=1500 {body}"), g2, what_ifs=0)
    assert len(result.recording.activities) == 3000 and len(page_bytes(result)) < 50_000


def test_a_large_program_gets_fewer_what_ifs():
    assert [default_what_ifs(instructions) for instructions in (5000, 5001)] == [4, 2]


def test_a_machine_of_another_specification_needs_it_for_what_ifs(assembly):
    spec, program = OVERLAYS / "absdiff.yaml", assembly("load segment=x offset=0 sram=0 size=65536")
    machine = tilewright.load_machine(spec=spec)
    with pytest.raises(tilewright.InputError, match="give it as `spec`"):
        tilewright.profile(program, machine)
    assert tilewright.profile(program, machine, spec=spec).best_what_if


@pytest.mark.full
@pytest.mark.parametrize("arch", ["g1", "g2", "g3"])
@pytest.mark.parametrize("model", ["kws_ref_model", "ad01_int8", "vww_96_int8", "pretrainedResnet_quant"])
def test_the_reference_models_add_up(models, model, arch):
    check_sums(tilewright.profile(models / f"{model}.tflite", tilewright.load_machine(arch), what_ifs=0))
