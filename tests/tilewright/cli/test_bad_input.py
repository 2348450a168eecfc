"""Bad input gets one message and exit status 2, and leaves no output."""

from pathlib import Path

import numpy as np
import pytest

from tilewright.isa.spec.loader import DEFAULT_SPEC


@pytest.fixture
def refused(cli, tmp_path):
    def run(*arguments):
        before = set(tmp_path.rglob("*"))
        ending = cli(*arguments)
        assert (ending.status, ending.out) == (2, "")
        assert ending.err.lower().count("error:") == 1
        assert set(tmp_path.rglob("*")) == before
        return ending.err

    return run


@pytest.mark.parametrize(
    "command", [["compile", "-o", "out.twx"], ["run", "-o", "out.npz"], ["verify"], ["disasm"]]
)
@pytest.mark.parametrize("suffix", [".tflite", ".s", ".twx", ".txt"])
@pytest.mark.parametrize("kind", ["missing", "folder", "empty", "foreign", "loop"])
def test_a_file_that_is_no_program(refused, command, suffix, kind):
    path = Path(f"file{suffix}")
    match kind:
        case "folder":
            path.mkdir()
        case "empty":
            path.touch()
        case "foreign":
            path.write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
        case "loop":
            path.symlink_to(path)
    assert path.name in refused(*command, path)


@pytest.mark.parametrize("share", [0.01, 0.3, 0.9])
def test_a_cut_off_model(refused, demo_model, share):
    data = demo_model.read_bytes()
    Path("cut.tflite").write_bytes(data[: int(len(data) * share)])
    assert "cut.tflite" in refused("compile", "cut.tflite", "-o", "out.twx")


@pytest.mark.parametrize("command", ["run", "verify"])
@pytest.mark.parametrize(
    "array, said", [(np.zeros((20, 2), np.int8), "shape (20, 2)"), (np.zeros((2, 20)), "float64")]
)
def test_a_wrong_input(refused, add_five, command, array, said):
    np.save("x.npy", array)
    message = refused(command, add_five, "--input", "x.npy")
    assert "'in/put' must be int8 of shape (2, 20)" in message and said in message


@pytest.mark.parametrize(
    "old, new, said",
    [
        ("offset1: {at: 64,", "offset1: {at: 60,", "overlap"),
        ("vsub: {opcode: 0x44", "vsub: {opcode: 0x43", "opcode"),
        ("vsub: {opcode:", "vsub: {opcdoe:", "opcdoe"),
    ],
)
def test_a_faulty_specification_is_refused_with_its_line(refused, old, new, said):
    text = DEFAULT_SPEC.read_text()
    Path("spec.yaml").write_text(text.replace(old, new))
    line = text[: text.index(old)].count("\n") + 1
    message = refused("generate", "-o", "out", "--spec", "spec.yaml")
    assert f"spec.yaml:{line}:" in message and said in message


def test_a_program_of_another_machine(cli, refused, add_five):
    cli("asm", add_five, "-o", "p.twx", "--arch", "g1")
    message = refused("run", "p.twx", "-o", "out.npz")
    assert "g1" in message and "g2" in message


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[:200] + b"\xff" + data[201:]])
def test_a_damaged_program(cli, refused, add_five, damage):
    cli("asm", add_five, "-o", "p.twx")
    Path("p.twx").write_bytes(damage(Path("p.twx").read_bytes()))
    assert "p.twx" in refused("run", "p.twx", "-o", "out.npz")


@pytest.mark.parametrize(
    "arguments, said",
    [
        (["run", "--arch", "g9"], "g9"),
        (["run", "--set", "array.rows"], "array.rows"),
        (["run", "--spec", "nowhere.yaml"], "nowhere.yaml"),
        (["run", "--on", "abacus"], "abacus"),
        (["run", "--on", "pto"], ".tflite"),
        (["run", "--seed", "-1"], "--seed"),
        (["run", "--input", "nowhere.npy"], "nowhere.npy"),
        (["run", "--input", "."], "cannot read ."),
        (["run", "--output", "."], "it is a folder"),
        (["run", "--output", "nowhere/y.npz"], "no folder nowhere"),
        (["run", "--output", "y" * 300], "too long"),
        (["run", "--cycle-limit", "5"], "need a simulator"),
        (["verify", "--sim", "abacus"], "abacus"),
        (["verify", "--rtl", "nowhere.v"], "nowhere.v"),
        (["verify", "--cycle-limit", str(1 << 40)], "cycle limit"),
        (["compile"], "-o F.twx"),
        (["compile", "--emit", "tile"], ".tflite"),
        (["compile", "--emit", "poetry"], "poetry"),
    ],
)
def test_a_wrong_option(refused, add_five, arguments, said):
    assert said in refused(*arguments, add_five)


def test_an_unknown_optimisation(refused, demo_model):
    assert "magic" in refused("compile", demo_model, "-o", "out.twx", "--disable", "magic")


def test_generating_into_a_file(refused, add_five):
    assert "not a folder" in refused("generate", "-o", add_five)


@pytest.mark.parametrize("command", ["run", "compile", "asm", "disasm", "profile", "quantize"])
@pytest.mark.parametrize("through_link", [False, True])
def test_no_command_writes_over_its_source(cli, add_five, command, through_link):
    text, target = add_five.read_text(), add_five.with_name("link") if through_link else add_five.name
    if through_link:
        target.symlink_to(add_five)
    ending = cli(command, add_five, "-o", target, *["--calibration", "c.npz"] * (command == "quantize"))
    assert (ending.status, add_five.read_text()) == (2, text) and "also reads" in ending.err


def test_profile_compares_with_another_model_only_through_its_report(cli, add_five):
    ending = cli("profile", add_five, "--compare", add_five)
    assert ending.status == 2 and "profile it first" in ending.err
