import os
from typing import NamedTuple

import pytest

from tests.support.browser import chromium, find_chromium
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


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        stop = pytest.fail if os.environ.get("TILEWRIGHT_REQUIRE_BROWSER") else pytest.skip
        stop("there is no chromium on PATH; install it, as with `apt-get install chromium`")
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a file. Afterwards, it must have asked for nothing, said nothing and run nothing."""
    page, opened, events = browser.new_page(), [], []
    for kind in ("console", "pageerror"):
        page.on(kind, lambda event: events.append(str(event)))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url in opened or events.append(request.url))

    def open_page(path):
        opened.append(path.as_uri())
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert events == []
