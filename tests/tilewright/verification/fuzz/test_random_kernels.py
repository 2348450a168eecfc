"""Random PTO programs, on the golden model."""

import numpy as np
import pytest

import tilewright
from tests.support.paths import OVERLAYS
from tilewright.compiler.frontends.pto.rule import rules
from tilewright.golden.machine.races import RaceError
from tilewright.machines.sampling import random_machine
from tilewright.verification.fuzz.kernels.case import make_case
from tilewright.verification.fuzz.kernels.draft import Draft
from tilewright.verification.fuzz.kernels.operations import add_operation, operations


def shrunk(case):
    while smaller := next((each for each in case.smaller() if each.check(None)), None):
        case = smaller
    return case


def test_a_case_depends_only_on_its_seed(tiny):
    assert make_case(tiny, 3).files() == make_case(tiny, 3).files() != make_case(tiny, 4).files()


def test_every_operation_with_a_signature_can_be_drawn(g2f):
    def is_drawn(name, signature, seed):
        draft = Draft(g2f, seed)
        draft.emit("TCI", declared="tile<i8[1, 1]>")  # An output, for what has no result.
        return add_operation(draft, name, signature) and draft.source().is_valid()

    known = operations(g2f)
    assert len(known) > 200
    assert [name for name in known if not any(is_drawn(name, known[name], seed) for seed in range(6))] == []


def test_an_overlay_s_instructions_are_drawn():
    machine = tilewright.load_machine("g1", spec=OVERLAYS / "absdiff.yaml")
    cases = [make_case(machine, seed, 4) for seed in range(3)]
    assert any("absdiff" in case.source.text for case in cases)
    assert [case.check(None) for case in cases] == [None] * 3


@pytest.mark.full
@pytest.mark.parametrize("first", range(0, 400, 20))
def test_on_random_machines(first, tmp_path):
    machine, _ = random_machine(first, tmp_path)
    for seed in range(first, first + 20):
        assert make_case(machine, seed).check(None) is None, seed


def test_a_wrong_lowering_shrinks_to_its_operation(g1, monkeypatch, tmp_path):
    cases = [case for seed in range(200) if " = TXOR " in (case := make_case(g1, seed, 6)).source.text]
    lower = rules()["TXOR"]
    monkeypatch.setitem(rules(), "TXOR", lambda e, op, given: e.elementwise("add", lower(e, op, given), 1))
    # In some, the operation lies on a path that is not taken.
    case = next(case for case in cases if case.check(None))
    assert case.check(None).reference == "PTO interpreter"
    small = shrunk(case)
    assert len(small.source.lines) <= 3 < len(case.source.lines) and " = TXOR " in small.source.text
    assert all(np.size(array) <= 4 for array in small.source.inputs)
    for name, content in small.files().items():
        (tmp_path / name).write_bytes(content)
    wrong, right = (
        tilewright.run(tmp_path / "kernel.pto", g1, on=on, inputs=tmp_path / "inputs.npz").outputs
        for on in ("golden", "pto")
    )
    assert any(not np.array_equal(wrong[name], right[name]) for name in right)


@pytest.mark.parametrize(
    "error, words",
    [(KeyError("x"), "crashes at"), (tilewright.InputError("no"), "refused"), (RaceError("two"), "two")],
)
def test_a_crash_a_refusal_and_a_race_are_failures(g1, monkeypatch, error, words):
    def fail(*given, **options):
        raise error

    monkeypatch.setattr("tilewright.compiler.frontends.pto.pipeline.compile_program", fail)
    assert words in make_case(g1, 0, 1).check(None).problem
