"""`tilewright prove`."""

import json
from pathlib import Path

import pytest

from tilewright.cli import main
from tilewright.verification.formal import prover
from tilewright.verification.formal.sby import Verdict


def test_a_proof_passes_and_keeps_a_trace_for_its_covers(tmp_path, capsys):
    keep = tmp_path / "kept files"
    assert main(["prove", "axi_lite", "--keep", str(keep), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    proof = report["proofs"]["axi_lite"]
    assert report["ok"] and proof["result"] == "proved" and proof["trace"] is None
    assert proof["rules"] and proof["assumptions"] and None not in proof["covers"].values()
    assert Path(proof["folder"]) == keep / "axi_lite" and (keep / "axi_lite" / "cover0.vcd").exists()


def test_a_time_out_exits_1(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(prover, "run_task", lambda *_, **__: Verdict("TIMEOUT", [], {}, tmp_path))
    assert main(["prove", "axi_lite", "--keep", str(tmp_path)]) == 1
    printed = capsys.readouterr().out
    assert "TIMEOUT" in printed and "0 of 1 proved" in printed and str(tmp_path / "axi_lite") in printed


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        (["nonsense"], "there is no proof 'nonsense'; there are axi_reads, "),
        (["bus_arbiter"], "g2 has one core"),
        (["--timeout", "0"], "more than 0 seconds"),
        (["--timeout", "nan"], "more than 0 seconds"),
        (["--keep", __file__], "cannot make the folder"),
    ],
)
def test_bad_input_is_refused_before_any_proof(arguments, complaint, capsys):
    assert main(["prove", *arguments]) == 2
    assert complaint in capsys.readouterr().err
