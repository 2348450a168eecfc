"""A full disk or a cap on memory is named, and never blamed on the RTL."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.paths import DIGITS

VERIFY = ("verify", DIGITS, "--arch", "g1")


def under(prefix, setup, *arguments, **env):
    """Runs the command line after the shell command `setup`."""
    command = [
        *prefix,
        "sh",
        "-c",
        f'{setup} && exec "$@"',
        "sh",
        sys.executable,
        "-m",
        "tilewright",
        *arguments,
    ]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | env, timeout=600)


def assert_names(ending, cause):
    assert ending.returncode == 2 and not ending.stdout, ending
    line = ending.stderr.splitlines()[-1]
    assert line.startswith("error: ") and cause in line and "Traceback" not in ending.stderr


@pytest.mark.parametrize("kib", [16, 48])
def test_a_full_temporary_folder(cli, tmp_path, kib):
    private = ["unshare", "--map-root-user", "--mount"]
    mount = f'mount -t tmpfs -o size={kib}k none "$TMPDIR"'
    if not shutil.which("unshare") or under(private, mount, "--version", TMPDIR=str(tmp_path)).returncode:
        pytest.skip("a small file system cannot be mounted here")
    assert cli(*VERIFY).status == 0
    assert_names(under(private, mount, *VERIFY, TMPDIR=str(tmp_path)), f"temporary folder {tmp_path}")


def test_a_limit_on_the_size_of_files(cli):
    assert cli(*VERIFY).status == 0
    assert_names(under([], "ulimit -f 8", *VERIFY), "cannot write")


def test_a_cap_on_address_space(tmp_path):
    arguments = ("generate", "--arch", "g1", "--set", "array.rows=4", "-o", tmp_path / "out")
    ending = under([], "ulimit -v 8000000", *arguments, TILEWRIGHT_CACHE=str(tmp_path / "cache"))
    assert_names(ending, "ulimit -v")
    assert not list(tmp_path.glob("out/*"))
