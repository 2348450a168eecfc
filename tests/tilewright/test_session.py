"""State between calls: `Session`, `--state` and `--stream`, on each back end."""

import gc
import json
import tracemalloc

import numpy as np
import pytest

import tilewright
from tests.support.onnx_text import save
from tilewright.verification.fuzz.networks.builder import ModelBuilder, recurrent

SUMS = """(int32[3] x, int32[3] total, int32[1] by) => (int32[3] y, int32[3] next) {
    next = Add(x, total) one = Gather(ones, by) y = Mul(next, one) }"""
STATE = {"total": "next"}
X, ONES = np.arange(12, dtype=np.int32).reshape(4, 3), np.ones((4, 1), np.int32)


@pytest.fixture
def sums(tmp_path):
    return save(tmp_path, SUMS, ones=np.ones(2, np.int32))


@pytest.fixture
def lstm(tmp_path):
    b = ModelBuilder(1)
    y = recurrent.lstm(recurrent.history(b.input((1, 1, 5)), 2, axis=1), 4)
    (tmp_path / "lstm.tflite").write_bytes(b.build(y))
    return tmp_path / "lstm.tflite"


@pytest.mark.parametrize("on", ["golden", "pto", "verilator"])
def test_a_session_keeps_and_resets_its_state(sums, tiny, on):
    with tilewright.Session(sums, tiny, on=on, state=STATE) as session:
        outputs = [session.run([x, ONES[0]]).outputs for x in X]
        np.testing.assert_array_equal([each.pop("y") for each in outputs], X.cumsum(axis=0))
        assert outputs == [{}] * 4
        np.testing.assert_array_equal(session.state["total"], X.sum(axis=0))
        session.reset()
        np.testing.assert_array_equal(session.run([X[1], ONES[0]]).outputs["y"], X[1])
        session.reset({"total": X[3]})
        np.testing.assert_array_equal(session.run([X[1], ONES[0]]).outputs["y"], X[1] + X[3])


def test_after_a_fault_the_state_must_be_reset(sums, g2):
    session = tilewright.Session(sums, g2, state=STATE)
    fault = session.run([X, np.int32([[1], [1], [2], [1]])], stream=True).fault
    assert (fault.call, "state must be reset" in str(fault)) == (2, True)
    with pytest.raises(tilewright.InputError, match="must be reset"):
        session.run([X[0], ONES[0]])
    session.reset()
    assert not session.run([X[0], ONES[0]]).fault


def test_a_streams_cycles_are_the_sum(lstm, g2):
    one, many = (tilewright.run(lstm, g2, on="cycle", stream=stream) for stream in (False, True))
    assert (many.calls, many.cycles, many.macs) == (20, 20 * one.cycles, 20 * one.macs)


@pytest.mark.parametrize("flags", [[], ["--on", "pto"], ["--arch", "g1"]])
def test_a_binary_carries_its_state(cli, lstm, flags):
    expected = tilewright.run(lstm, stream=True).outputs
    assert cli("compile", lstm, "--embed-pto", "-o", "m.twx").status == 0
    assert cli("run", "m.twx", "--stream", "-o", "y.npz", *flags).status == 0
    np.testing.assert_array_equal(*np.load("y.npz").values(), *expected.values())


@pytest.mark.parametrize(
    "command",
    [["check", "--arch", "g1,g3"], ["debug", "-c", "continue"], ["profile", "--what-ifs", "1"], ["stats"]],
)
def test_other_commands_take_a_first_call(cli, lstm, command):
    ending = cli(command[0], lstm, *command[1:])
    assert (ending.status, "fault" in ending.out.lower()) == (0, False), ending


def test_disassembly_assembles_again(cli, lstm):
    assert cli("disasm", lstm, "-o", "m.s").status == cli("run", "m.s").status == 0


def test_verify_compares_each_call_on_the_rtl(cli, lstm, tiny_flags):
    np.save("x.npy", np.random.default_rng(0).integers(-128, 128, (3, 1, 1, 5), np.int8))
    found = json.loads(cli("verify", lstm, "--stream", "--input", "x.npy", "--json", *tiny_flags).out)
    assert (found["match"], found["calls"], found["oracle"]) == (True, 3, "LiteRT")


def test_verify_finds_a_state_that_is_not_stored(lstm, tiny, monkeypatch, tmp_path):
    from tilewright.compiler.tensor.carry_state import _Carrier

    def forget(self, at, to):
        self._outputs[to] = self._inputs[at]
        return rewritten(self, at, to)

    rewritten = _Carrier._rewritten
    monkeypatch.setattr(_Carrier, "_rewritten", forget)
    found = tilewright.verify(lstm, tiny, stream=True, keep=tmp_path / "kept", waveform=False)
    assert (found.mismatch.call, "state" in found.mismatch.problem) == (0, True)
    assert "--stream" in found.replay


def test_a_kernel_has_state_too(cli, tmp_path):
    (tmp_path / "sum.pto").write_text(
        "pto 1\nfunc @f(%x: tensor<i32[N]>, %total: tensor<i32[N]>) {\n"
        "  %next = add %x, %total\n  %y = add %next, %next\n  return %y, %next\n}\n"
    )
    np.save("x.npy", X)
    assert (
        cli("run", "sum.pto", "--state", "total=next", "--stream", "--input", "x.npy", "-o", "y.npz").status
        == 0
    )
    np.testing.assert_array_equal(np.load("y.npz")["y"], 2 * X.cumsum(axis=0))


@pytest.mark.full
def test_a_thousand_calls_take_no_more_memory_than_ten(sums, g2):
    session = tilewright.Session(sums, g2, state=STATE)

    def peak(calls):
        inputs = [np.zeros((calls, 3), np.int32), np.ones((calls, 1), np.int32)]
        gc.collect()
        tracemalloc.start()
        session.run(inputs, stream=True)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(10)
    assert peak(1000) < 1.1 * peak(10) + 1000 * 32


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--state", "by=next"], "input 'by' is int32 [1], but output 'next' is int32 [3]"),
        (["--state", "totl=next"], "'total'"),
        (["--state", "total"], "INPUT=OUTPUT"),
        (["--state", "total=next", "--state", "total=y"], "twice"),
        (["--until", "nxet"], "'next'"),
        (["--op", "Mine=none.pto"], "none.pto"),
        (["--state", "total=next", "--stream", "--input", "uneven.npz"], "'x' has 4, 'by' has 3"),
        (["--state", "total=next", "--stream", "--input", "one.npz"], "must have the shape [3]"),
    ],
)
def test_bad_input_is_one_message(cli, sums, flags, message):
    np.savez("uneven.npz", x=X, by=ONES[:3])
    np.savez("one.npz", x=X[0], by=ONES[0])
    ending = cli("run", sums, *flags)
    assert (ending.status, message in ending.err, ending.err.count("error")) == (2, True, 1), ending.err
