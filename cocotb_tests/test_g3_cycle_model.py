"""The cycle model against the RTL of `g3`, whose cores contend for the bus."""

import pytest

from benchmarks.cores import MODEL_ERROR
from benchmarks.workloads import network_path
from tilewright import api
from tilewright.verification.regress.workloads import NETWORKS


@pytest.mark.full
@pytest.mark.parametrize("name", NETWORKS[:2])
def test_networks(models, g3, name):
    verification = api.verify(network_path(name), g3, waveform=False)
    assert verification.match
    modelled = api.run(network_path(name), g3, on="cycle")
    assert modelled.cycles == pytest.approx(verification.report.cycles, rel=MODEL_ERROR)
