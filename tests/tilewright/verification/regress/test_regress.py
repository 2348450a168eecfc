"""The command `regress`."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import tilewright
from tilewright.sim import session
from tilewright.verification.regress.baseline import packaged_baseline, slowdown
from tilewright.verification.regress.execution import run_test
from tilewright.verification.regress.judging import excused, judged
from tilewright.verification.regress.junit import junit_xml
from tilewright.verification.regress.recipe import Recipe, Step
from tilewright.verification.regress.report import Finding, RegressionReport
from tilewright.workers.task import Result

STRAY = ".output y i8[4]\nstore segment=y offset=2 sram=0 size=4\nhalt\n"


@pytest.fixture(autouse=True)
def no_models(monkeypatch):
    monkeypatch.delenv("TILEWRIGHT_MODELS", raising=False)


def test_a_run_reports_records_gates_and_resumes(cli, add_five):
    Path("stray.s").write_text(STRAY)
    Path("broken.pto").write_text("pto 1\nfunc")
    command = [
        "regress",
        "--arch=g1",
        "--add=.",
        "--select=*.s",
        "--select=.pto",
        "--select=raw",
        "--select=kws",
    ]
    status, out, err = cli(*command, "-j1", "--json", "--record=mine.json")
    found = {test["workload"]: test for test in json.loads(out)["tests"]}
    assert (status, {name: test["result"] for name, test in found.items()}) == (
        1,
        {
            "network/kws_ref_model": "skipped",
            "scenario/raw image to label": "passed",
            "operator/add five.s": "passed",
            "operator/broken.pto": "error",
            "operator/stray.s": "fault",
        },
    )
    assert found["scenario/raw image to label"]["host_ops"] == ["DEQUANTIZE (confidence)"]
    assert found["operator/broken.pto"]["reason"].startswith("broken.pto:2:")
    assert "[4/4]" in err and json.loads(Path("regression/results.json").read_text()) == json.loads(out)
    totals = ElementTree.parse("regression/junit.xml").getroot().attrib
    assert [totals[name] for name in ("tests", "failures", "errors", "skipped")] == ["5", "1", "1", "1"]
    assert "g1 has no baseline for" in Path("regression/summary.txt").read_text()

    command += ["--exclude=stray", "--exclude=broken", "--resume", "--baseline=mine.json"]
    status, out, _ = cli(*command)
    assert status == 0 and "2 passed, 0 failed, 1 skipped; 2 from the journal" in out
    assert "no baseline" not in out

    baseline = json.loads(Path("mine.json").read_text())
    cycles = baseline["machines"][0]["cycles"]
    assert cycles == {name: test["cycles"] for name, test in found.items() if test["result"] == "passed"}
    cycles.update({name: int(count / 1.04) for name, count in cycles.items()})
    Path("mine.json").write_text("\ufeff" + json.dumps(baseline, indent=1), newline="\r\n")
    status, out, _ = cli(*command, "--json")
    assert (status, [test["result"] for test in json.loads(out)["tests"]]) == (
        1,
        ["skipped", "passed", "slower"],
    )


def test_steps_share_one_simulator_and_the_answer_is_checked(g1, add_five, tmp_path, monkeypatch):
    starts, started = [], session.started
    monkeypatch.setattr(session, "started", lambda *a, **k: starts.append(a) or started(*a, **k))
    np.save(tmp_path / "x.npy", np.zeros((2, 20), np.int8))
    recipe = Recipe((Step(add_five.name, "x.npy"), Step(add_five.name, chained=True)), answer=(5,) * 40)
    found = run_test(tmp_path, g1, "verilator", recipe, 0, None, None)
    assert (found["result"], found["instructions"], len(starts)) == ("mismatch", 6, 1)
    assert found["reason"].startswith("the answer is [10, 10,")


def test_tests_are_listed_by_machine_simulator_and_tier(cli):
    status, out, _ = cli(
        "regress", "--list", "--arch=g1,g2", "--sim=verilator", "--sim=Icarus", "--exclude=*/scen"
    )
    lines = out.splitlines()
    assert (status, len(lines)) == (0, 4 * 15) and "g2/icarus/network/digits" in lines
    assert sum("TILEWRIGHT_MODELS" in line for line in lines) == 16
    assert sum("too long for Icarus" in line for line in lines if line.startswith("g2/")) == 2
    assert not Path("regression").exists()


@pytest.mark.parametrize(
    "flags, said",
    [
        (["--tier=unit"], "no tier 'unit'"),
        (["--sim=vcs"], "unknown simulator 'vcs'"),
        (["--select=nothing"], "no test's name has 'nothing'"),
        (["--exclude=g2"], "leaves no test"),
        (["--select=kws"], "no test can run: give --models"),
        (["--models=nowhere"], "not a folder"),
        (["--add=nowhere.pto"], "cannot read nowhere.pto"),
        (["--baseline=add five.s"], "is not a baseline"),
        (["--record=add five.s"], "is not a baseline"),
        (["--rtl=add five.s", "--arch=g1,g2"], "give one --arch"),
        (["-o", "add five.s"], "cannot make the folder"),
    ],
)
def test_bad_input_is_refused_before_any_test_runs(cli, add_five, g1, g2, monkeypatch, flags, said):
    machines = {"g1": g1, "g2": g2}
    for module in ("verification.regress.run", "machines.choice"):
        monkeypatch.setattr(f"tilewright.{module}.load_machine", lambda arch="g2", **_: machines[arch])
    status, out, err = cli("regress", "--tier=network", *flags)
    assert (status, out) == (2, "") and said in err


@pytest.mark.parametrize("workload, limit", [("operator/a", 1030), ("network/a", 1050), ("scenario/a", 1050)])
def test_the_gate_closes_just_past_its_allowance(workload, limit):
    assert slowdown(workload, limit, 1000) is None
    assert "more than its baseline of 1,000" in slowdown(workload, limit + 1, 1000)


def test_the_default_machine_has_a_baseline_for_every_test(g2, tiny):
    for test in tilewright.regression_tests(g2):
        assert packaged_baseline().cycles(g2, test.workload.name)
        assert packaged_baseline().cycles(tiny, test.workload.name) is None


def test_only_an_added_file_that_maps_elsewhere_is_excused(g1, g2, add_five):
    tests = tilewright.regression_tests(
        [g1, g2], tiers=["network"], add=[add_five], select=["five", "digits"]
    )
    value = {"reason": None, "cycles": 1, "host_ops": [], "tensors": 0, "instructions": 0}

    def skipped(*unmapped):
        results = [
            Result(test.name, value | {"result": "unmapped" if test.machine in unmapped else "passed"})
            for test in tests
        ]
        found = {r.name: judged(test, r, [], enforce=True) for test, r in zip(tests, results, strict=True)}
        return list(excused({test.name: test for test in tests}, results, found))

    assert (skipped(g1), skipped(g1, g2)) == (["g1/verilator/operator/add five.s"], [])


def test_names_stay_text_in_the_reports(tmp_path):
    name = '<a b="c">&amp;]]>\x00\x1b\udc80\uffffé'
    report = RegressionReport(
        (Finding("g2", "icarus", f"network/{name}", "mismatch", f"{name}\nmore"),), tmp_path
    )
    (case,) = ElementTree.fromstring(junit_xml(report)).iter("testcase")
    shown = r'<a b="c">&amp;]]>\x00\x1b\udc80\uffffé'
    assert (case.get("name"), case.find("failure").text) == (shown, f"{shown}\nmore")
    assert '<a b="c">&amp;]]>????é' in report.summary()


@pytest.mark.full
def test_a_changed_top_in_several_files_is_caught_and_replayed(cli, solo, solo_flags, add_five, monkeypatch):
    generated = tilewright.generate("generated", solo)[0].read_text()
    Path("rtl").mkdir()
    top, rest = generated.replace("assign m_axi_wdata = ", "assign m_axi_wdata = `FLIP ^ ").split(
        "endmodule", 1
    )
    Path("rtl/top.v").write_text(f'`include "change.vh"\n{top}endmodule\n')
    Path("rtl/units.v").write_text(rest)
    Path("rtl/change.vh").write_text("`define FLIP 0\n")
    command = ["regress", "--sim=icarus", "--add", add_five, "--select=five", "--rtl=rtl", "--json"]
    assert cli(*command, *solo_flags).status == 0

    Path("rtl/change.vh").write_text("`define FLIP 1\n")
    status, out, _ = cli(*command, *solo_flags, "--resume")
    (test,) = json.loads(out)["tests"]
    assert (status, test["result"], test["reused"]) == (1, "mismatch", False)
    Path("rtl").rename("gone")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    replay = subprocess.run(
        f"{test['replay']} --no-waveform --keep again", shell=True, capture_output=True, text=True
    )
    assert replay.returncode == 1 and test["reason"].splitlines()[0] in replay.stdout

    Path("gone").rename("rtl")
    status, _, err = cli(*command, *solo_flags, "--set=sram.kib=64")
    assert status == 2 and "is of another machine" in err
    Path("rtl/change.vh").write_text("\nnonsense here\n")
    status, _, err = cli(*command, *solo_flags)
    assert status == 2 and "change.vh:2" in err


@pytest.mark.full
def test_every_scenario_keeps_to_its_baseline(cli):
    status, out, _ = cli("regress", "--tier=scenario")
    assert status == 0 and "3 passed, 0 failed, 0 skipped" in out and "no baseline" not in out
