from typing import NamedTuple

import pytest

from tests.support.paths import DIGITS
from tilewright.cli import main

ADD_FIVE = """
.input x i8[2,20] label="in/put"
.output y i8[2,20] label="file"
load segment=x offset=0 sram=3 size=40 signal=vector
vadd d=100 a=3 n0=40 b_source=immediate imm=5 wait=load signal=store
store segment=y offset=0 sram=100 size=40 wait=vector
halt
"""


class Ending(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs the command line in `tmp_path`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Ending(status, *capfd.readouterr())

    return run


@pytest.fixture
def add_five(tmp_path):
    path = tmp_path / "add five.s"
    path.write_text(ADD_FIVE)
    return path


@pytest.fixture(scope="session")
def demo_model():
    return DIGITS
