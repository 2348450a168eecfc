"""`tilewright profile`: kinds of file, traces, comparisons and bad input."""

import json
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import pytest

import tilewright
from tests.support.checked_models import qdq_network
from tests.support.paths import DIGITS, PTO_EXAMPLES
from tilewright.analysis.profiling.perfetto import trace_bytes

LOAD = "load segment=x offset=0 sram=0 size=65536"


def test_every_kind_of_file(cli, add_five, tmp_path):
    assert cli("compile", DIGITS, "-o", "digits.twx").status == 0
    for file in (add_five, "digits.twx", PTO_EXAMPLES / "add.pto", qdq_network(tmp_path / "qdq.onnx")):
        ending = cli("profile", file, "-o", "page.html", "--what-ifs", 0, "--json")
        cycles = json.loads(cli("run", file, "--on", "cycle", "--json").out)["cycles"]
        assert ending.status == 0 and json.loads(ending.out)["cycles"] == cycles
        assert f'id="cycles">{cycles:,}<' in Path("page.html").read_text()


def test_machine_code_says_why_it_has_no_prediction(cli, assembly):
    assert cli("asm", assembly(LOAD), "-o", "load.twx").status == 0
    ending = cli("profile", "load.twx", "--what-ifs", 1)
    assert ending.status == 0 and "cannot be timed: load.twx" in ending.out


@pytest.mark.parametrize("on", ["cycle", "verilator"])
@pytest.mark.parametrize(
    "text, fault",
    [("", None), (f"{LOAD}\n.word 0", "illegal_instruction"), (f"{LOAD} wait=store", "deadlock")],
)
def test_a_program_that_does_nothing_or_faults_has_a_page(cli, assembly, on, text, fault):
    program = assembly(text.replace("65536", "64"))
    ending = cli(
        "profile", program, "--on", on, "-o", "page.html", "--trace", "t.json", "--what-ifs", 1, "--json"
    )
    data = json.loads(ending.out)
    assert (ending.status, data["fault"] and data["fault"]["name"]) == (int(bool(fault)), fault)
    assert ('id="fault"' in Path("page.html").read_text()) == bool(fault)
    assert sum(data["causes"].values()) == data["modelled_cycles"] and bool(data["what_ifs"]) != bool(fault)


def test_a_trace_keeps_the_rules_of_its_format(digits, with_host_step, tiny):
    for profile in (digits, tilewright.profile(with_host_step, tiny, what_ifs=0)):
        events = json.loads(trace_bytes(profile))["traceEvents"]
        names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
        assert len({thread for _, thread in names}) == len(names)
        tracks = defaultdict(list)
        for event in (event for event in events if event["ph"] != "M"):
            tracks[names[event["pid"], event["tid"]], event["pid"]].append(event)
        for track in tracks.values():
            assert all(type(e["ts"]) is int and e.get("dur", 1) > 0 for e in track)
            assert all(a["ts"] + a.get("dur", 0) <= b["ts"] for a, b in pairwise(track))
        for whole in ("layers (cycle model)", "critical path (cycle model)"):
            assert sum(event["dur"] for event in tracks[whole, 1]) == profile.cycles
        loads = [event["args"]["bytes"] for event in events if event["name"] == "load"]
        assert sum(loads) == profile.report.counters["load_bytes"]
        assert len(tracks["host (not timed)", 1]) == len(profile.report.host_ops)


def test_every_way_to_name_the_other_run(cli, assembly):
    program, quick = assembly(LOAD), ("--what-ifs", 0, "--json")
    saved = cli("profile", program, "--set=bus.bits=32", "-o", "narrow.HTML", *quick).out
    Path("narrow.json").write_text(saved.replace("\n", "\r\n"), encoding="utf-16")  # As PowerShell saves it.
    Path("machine.yaml").write_text("extends: g2\nbus: {bits: 32}\n")
    Path("machine.json").write_text('{"extends": "g2", "bus": {"bits": 32}}')
    for other in ("narrow.json", "narrow.HTML", "machine.yaml", "machine.json", "bus.bits=32"):
        data = json.loads(cli("profile", program, "--compare", other, *quick).out)
        assert data["compared"]["cycles"] == json.loads(saved)["cycles"] > 1.9 * data["cycles"], other
    ending = cli("profile", program, "--compare", "g1", "-o", "both.html", "--what-ifs", 0)
    assert "Compared: program.s on g1 (cycle model)" in ending.out
    assert "<code>bus.bits=32</code>" in Path("both.html").read_text()


def test_runs_of_different_work_are_compared_with_a_warning(digits, with_host_step, tmp_path):
    tilewright.profile(with_host_step, compare=digits, what_ifs=0, output=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "different layers" in page and "runs 1 operator(s) in this run and 0 in the other" in page


@pytest.mark.parametrize(
    "change, complaint",
    [
        ({"profile_version": 2}, "only version 1"),
        ({"cycles": -1}, "damaged: cycles"),
        ({"causes": {"gremlins": 1}}, "gremlins"),
        ({"layers": [{}]}, "damaged: layers.0"),
        ('{"cycles": 1, "layers": []}', "is no profile"),
        ("[" * 100_000, "not JSON"),
    ],
    ids=range(6),
)
def test_a_bad_saved_profile_is_refused(cli, add_five, digits, change, complaint):
    Path("saved.json").write_text(
        change if isinstance(change, str) else json.dumps(digits.to_json() | change)
    )
    ending = cli("profile", add_five, "--compare", "saved.json", "-o", "page.html")
    assert (
        (ending.status, ending.out) == (2, "") and complaint in ending.err and not Path("page.html").exists()
    )


@pytest.mark.parametrize(
    "flags, complaint",
    [
        (["--on", "golden"], "choose from cycle"),
        (["--cycle-limit", 9], "need a simulator"),
        (["--compare", "g9"], "unknown architecture"),
        (["--compare", "none.html"], "cannot read"),
        (["-o", "nowhere/page.html"], "there is no folder"),
        (["-o", "add five.s"], "also reads"),
        (["-o", "same", "--trace", "same"], "another output"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(cli, add_five, tmp_path, flags, complaint):
    text = add_five.read_text()
    ending = cli("profile", add_five, *flags)
    assert (ending.status, ending.out) == (2, "") and complaint in ending.err
    assert list(tmp_path.iterdir()) == [add_five] and add_five.read_text() == text
