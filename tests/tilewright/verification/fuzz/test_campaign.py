"""Campaigns, shrinking and reproducers, with a faulty golden model in place of the simulator."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

import tilewright
from tilewright.cli import main
from tilewright.golden.machine.run import run_golden
from tilewright.isa.binary.encoding import decode
from tilewright.sim.errors import SimulationError
from tilewright.verification.fuzz import bench

FUZZ = ["fuzz", "--arch=g1", "--only=vadd,vsub,load", "--size=6", "--no-waveform"]


@pytest.fixture
def plant(monkeypatch):
    """Makes `vsub` flip a bit of its last byte whenever `strikes(simulation, job, conditions)`."""

    def planted(strikes):
        class Faulty:
            def __init__(self, machine, **options):
                self.machine, self.jobs = machine, 0

            def __enter__(self):
                return self

            def __exit__(self, *details):
                pass

            def run(self, job, conditions):
                outcome, self.jobs = run_golden(self.machine, job), self.jobs + 1
                queue = outcome.trace["vector"] if strikes(self, job, conditions) else []
                for at, retired in enumerate(queue):
                    if decode(self.machine, job.code, retired.pc).name == "vsub":
                        queue[at] = replace(retired, data=retired.data.copy())
                        queue[at].data[-1] ^= 1
                return outcome

        monkeypatch.setattr(bench, "Simulation", Faulty)
        monkeypatch.setattr(bench, "build_testbench", lambda *arguments: None)
        monkeypatch.setattr(bench, "find_simulator", lambda name: None)

    return planted


def first_failure(capsys, tmp_path, *flags):
    assert main([*FUZZ, "--max-failures=1", f"--keep={tmp_path}", "--json", *flags]) == 1
    return json.loads(capsys.readouterr().out)["failures"][0]


def mnemonics(source):
    return [line.split()[0] for line in Path(source).read_text().splitlines() if line.startswith("    ")]


def test_a_failure_shrinks_to_its_instruction(plant, g1, tmp_path):
    plant(lambda *_: True)
    report = tilewright.run_fuzz(g1, kinds="program", max_failures=1, keep=tmp_path, waveform=False)
    (failure,) = report.failures
    assert (report.ok, report.complete, report.cases) == (False, False, failure.seed + 1)
    assert [name for name in mnemonics(failure.source) if name != "load"] == ["vsub", "halt"]
    assert " n0=1 " in failure.mismatch.instruction
    assert shlex.split(failure.replay)[:3] == ["tilewright", "verify", str(failure.source)]
    assert "--latency" not in failure.replay
    assert f"seed {failure.seed} on g1" in (failure.source.parent / "mismatch.txt").read_text()


def test_a_replay_keeps_the_memory_that_the_failure_needs(plant, capsys, tmp_path, monkeypatch):
    needed = []
    plant(
        lambda _, job, conditions: (
            conditions.stall and conditions.latency in range(9) and not needed.append(conditions)
        )
    )
    words = shlex.split(first_failure(capsys, tmp_path)["replay"])

    def verify_calls(machine, program, calls, request):
        assert (request.conditions.latency, request.conditions.stall) == (
            needed[-1].latency,
            needed[-1].stall,
        )
        assert machine.arch.name == "g1"
        raise SystemExit(7)

    monkeypatch.setattr("tilewright.verification.compare.flow.verify_calls", verify_calls)
    assert main(words[1:]) == 7


@pytest.mark.parametrize(
    "strikes, alone",
    [
        (lambda simulation, job, _: any(segment.base % 4 for segment in job.segments), True),
        (lambda simulation, job, _: simulation.jobs > 2, False),
    ],
    ids=["an unaligned segment", "earlier jobs"],
)
def test_fuzz_replays_what_verify_cannot(plant, capsys, tmp_path, strikes, alone):
    plant(strikes)
    failure = first_failure(capsys, tmp_path, "--seed=40")
    words = shlex.split(failure["replay"])
    assert (words[1], "--count=1" in words) == ("fuzz", alone)
    assert main([*words[1:], "--no-waveform", f"--keep={tmp_path}"]) == 1
    assert f"FAILED: the program of seed {failure['seed']} on g1" in capsys.readouterr().out


def test_a_campaign_goes_on_up_to_its_limit(plant, capsys, tmp_path):
    def dies(*_):
        raise SimulationError("the simulator died")

    plant(dies)
    assert main([*FUZZ, "--max-failures=2", f"--keep={tmp_path}"]) == 1
    said = capsys.readouterr().out
    assert said.count("the simulator died") == len(list(tmp_path.iterdir())) == 2
    assert "Stopped at --max-failures: 2 of 2 cases failed" in said


def test_ctrl_c_reports_what_has_run(plant, capsys):
    def interrupts(simulation, *_):
        if simulation.jobs == 3:
            raise KeyboardInterrupt

    plant(interrupts)
    assert main([*FUZZ, "--json"]) == 130
    result = json.loads(capsys.readouterr().out)
    assert (result["cases"], result["complete"], result["ok"]) == (2, False, False)


@pytest.mark.parametrize(
    "flags, said",
    [
        (["--kind=progam"], "did you mean 'program'"),
        (["--count=0"], "--count"),
        (["--seed=-1"], "--seed"),
        (["--size=100000"], "--size must be from 1"),
        (["--only=halt"], "no such instruction"),
        (["--only=vadd", "--kind=pto"], "only with --kind program"),
        (["--sim=spice"], "spice"),
        (["--rtl=missing.v"], "missing.v"),
        ([f"--keep={__file__}/below"], "not a folder"),
    ],
)
def test_bad_input_is_refused(capsys, flags, said):
    assert main(["fuzz", *flags]) == 2
    assert said in capsys.readouterr().err
