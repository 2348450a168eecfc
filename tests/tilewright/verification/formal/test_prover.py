"""Nothing but an induction with all its covers is a pass."""

import os

import pytest

import tilewright
from tilewright.verification.formal import sby
from tilewright.verification.formal.catalogue import select
from tilewright.verification.formal.prover import run_proof


def counter(*, rule, cover):
    def proof(h, machine):
        count = h.count("count", 8, h.free("step"))
        h.rule("the rule", rule(count))
        h.cover("the cover", cover(count))
        h.reach = 4

    return proof


SOUND = counter(rule=lambda count: count * 2 != 1, cover=lambda count: count == 2)


@pytest.fixture
def fake_sby(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "yowasp-sby").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "yowasp-sby").chmod(0o755)
        monkeypatch.setattr(sby, "search_path", lambda: f"{tmp_path}:{os.defpath}")

    return install


@pytest.mark.parametrize(
    "script, expected",
    [
        ("exit 0", "error"),
        ("echo 'DONE (ERROR, rc=16)'; exit 16", "error"),
        ("echo 'DONE (PASS, rc=0)'; exit 1", "error"),
        ("echo 'DONE (UNKNOWN, rc=4)'; exit 4", "error"),
        ("echo 'DONE (PASS, rc=0)'", "vacuous"),
    ],
)
def test_a_tool_without_a_whole_verdict_proves_nothing(tiny, fake_sby, tmp_path, script, expected):
    fake_sby(script)
    found = run_proof("counter", SOUND, tiny, keep=tmp_path, timeout=600)
    assert (found.result, found.ok) == (expected, False)


def test_a_time_out_is_no_pass_and_keeps_its_log_in_the_cache(tiny, fake_sby, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path / "cache"))
    fake_sby("sleep 600")
    found = run_proof("counter", SOUND, tiny, keep=None, timeout=0.1)
    assert (found.result, found.ok) == ("timeout", False)
    assert found.folder.is_relative_to(tmp_path / "cache") and (found.folder / "prove.log").exists()


def test_keeping_removes_an_earlier_trace_and_nothing_else(tiny, fake_sby, tmp_path):
    fake_sby("exit 0")
    (folder := tmp_path / "counter").mkdir()
    for name in ("counterexample.vcd", "notes.txt"):
        (folder / name).touch()
    run_proof("counter", SOUND, tiny, keep=tmp_path, timeout=600)
    assert {path.name for path in folder.iterdir()} == {"design.il", "notes.txt", "prove.log", "prove.sby"}


@pytest.mark.full
@pytest.mark.parametrize(
    "proof, expected",
    [
        (counter(rule=lambda count: count != 200, cover=lambda count: count == 2), "unknown"),
        (counter(rule=lambda count: count * 2 != 1, cover=lambda count: count == 200), "vacuous"),
    ],
    ids=["a bug beyond the search", "a cover beyond it"],
)
def test_what_the_search_does_not_reach_is_no_pass(tiny, tmp_path, proof, expected):
    found = run_proof("counter", proof, tiny, keep=tmp_path, timeout=600)
    assert (found.result, found.ok, found.trace) == (expected, False, None)
    assert ("the rule" if expected == "unknown" else "the cover") in found.reason


def test_a_missing_tool_is_named(tiny, monkeypatch):
    monkeypatch.setattr(sby.shutil, "which", lambda tool, path: tool != "z3")
    with pytest.raises(tilewright.InputError, match=r"z3 is not installed.*pip install .*z3-solver"):
        tilewright.prove("events", tiny)


def test_patterns_select_each_proof_once(tiny):
    assert list(select(tiny, ["AXI-Lite", "axi*"])) == ["axi_lite", "axi_reads", "axi_writes"]
