"""Long work shows progress, and leaves nothing behind when it is stopped."""

import logging
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import tilewright
from tilewright.sim import progress
from tilewright.sim.processes import forked
from tilewright.sim.tools import find_simulator

# Stands in for make and its compiler. Both hold the pipe open for as long as they live.
BUILD = """
import os, subprocess, sys
from pathlib import Path
from tilewright.sim.cache import cached
from tilewright.sim.processes import child, forked

def make(target):
    target.write_text("half")
    command = ["/bin/sh", "-c", "sleep 60 & echo started; wait"]
    if sys.argv[1] == "forked":
        forked(lambda: subprocess.call(command), lambda: None)
    with child(command, Path(), os.environ, 1) as process:
        process.wait()

cached("builds", "key", "simulation", make)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("way", ["child", "forked"])
def test_a_stopped_build_takes_its_compilers_with_it(tmp_path, number, way):
    environment = os.environ | {"TILEWRIGHT_CACHE": str(tmp_path)}
    command = [
        sys.executable,
        "-c",
        "import signal; signal.signal(2, signal.default_int_handler)" + BUILD,
        way,
    ]
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        assert process.stdout.readline() == b"started\n"
        process.send_signal(number)
        process.communicate(timeout=30)
    assert not (tmp_path / "builds" / "key").exists()
    assert number == signal.SIGKILL or not (tmp_path / "builds" / "key.partial").exists()


def test_forked_work_leaves_its_file_or_raises_its_own_error(tmp_path):
    forked(lambda: (tmp_path / "pid").write_text(str(os.getpid())), lambda: None)
    assert int((tmp_path / "pid").read_text()) != os.getpid()
    with pytest.raises(FileNotFoundError):
        forked((tmp_path / "absent").read_text, lambda: None)


def test_a_long_golden_run_says_how_far_it_is(add_five, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "tilewright")
    tilewright.run(add_five)
    assert not caplog.text
    monkeypatch.setattr(progress, "FIRST_PAUSE_SECONDS", 0.0)
    tilewright.run(add_five)
    assert "golden model: 1 instructions" in caplog.text


def working_in(folder):
    """The processes whose working folder lies in `folder`."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        try:
            found += [link.parent.name] * os.readlink(link).startswith(f"{folder}/")
        except OSError:
            continue
    return found


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="it looks for processes in /proc")
@pytest.mark.parametrize("stage", ["golden model:", "RTL: cycle", "building:"])
def test_ctrl_c_ends_a_command_cleanly(tmp_path, tiny, tiny_flags, stage):
    temporary, cache = tmp_path / "tmp", tmp_path / "cache"
    temporary.mkdir()
    (tmp_path / "endless.s").write_text("loop count=1000000000 end=done\nvfill d=0 n0=64\ndone:\nhalt\n")
    flags = [] if stage == "golden model:" else ["--on=verilator", "--cycle-limit=1000000000"]
    environment = os.environ | {"TMPDIR": str(temporary)}
    if stage == "building:":
        tilewright.generate(tmp_path, tiny)
        flags += ["--rtl", "tilewright_top.v"]
        environment |= {"TILEWRIGHT_CACHE": str(cache), "PATH": find_simulator("verilator").search_path}
    with subprocess.Popen(
        [sys.executable, "-m", "tilewright", "run", "endless.s", "-o", "y.npz", *flags, *tiny_flags],
        cwd=tmp_path,
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any(stage in line for line in process.stderr)
        assert working_in(temporary) or not flags
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=30)[1]
    assert process.returncode == 130 and "Traceback" not in said
    time.sleep(0.2)
    assert not working_in(temporary) and not list(temporary.iterdir())
    assert not (tmp_path / "y.npz").exists()
    assert all(path.suffix == ".lock" for path in cache.glob("builds/*"))
