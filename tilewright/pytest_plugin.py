"""The pytest fixture `tilewright_bench`. Every pytest run loads this module, so it imports nothing more."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from tilewright.testing.bench import Bench


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tilewright", "the fixture tilewright_bench")
    group.addoption(
        "--tilewright-sim", default="verilator", metavar="verilator|icarus", help="The simulator."
    )
    group.addoption("--tilewright-arch", metavar="NAME|FILE.yaml", help="The machine, as --arch.")
    group.addoption("--tilewright-set", action="append", default=[], metavar="KEY=VALUE", help="As --set.")
    group.addoption("--tilewright-spec", metavar="FILE.yaml", help="As --spec.")


@pytest.fixture
def tilewright_bench(request: pytest.FixtureRequest) -> "Bench":
    """Simulates your Verilog, under the cocotb tests of the requesting file or against the golden model."""
    from tilewright.testing.bench import Bench

    option = request.config.getoption
    return Bench(
        tests=request.path,
        folder=request.getfixturevalue("tmp_path"),
        simulator=option("--tilewright-sim"),
        arch=option("--tilewright-arch"),
        settings=tuple(option("--tilewright-set")),
        spec=option("--tilewright-spec"),
    )
