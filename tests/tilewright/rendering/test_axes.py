import pytest

from tilewright.rendering.axes import Axis, short_number


@pytest.mark.parametrize("values, ticks", [([3, 53_251], range(0, 60_001, 10_000)), ([7], range(0, 9, 2))])
def test_a_linear_axis_ends_at_a_round_number(values, ticks):
    assert Axis.linear(values, 0, 1).ticks == tuple(ticks)


def test_positions_run_either_way_and_stay_on_the_axis():
    axis = Axis.log([0, 2, 90], 200, 0)
    assert [axis(value) for value in (0, 1, 10, 100, 1e9)] == [200, 200, 100, 0, 0]


@pytest.mark.parametrize("make", [Axis.linear, Axis.log])
@pytest.mark.parametrize("values", [[], [0], [10]])
def test_an_axis_always_has_a_length(make, values):
    axis = make(values, 0, 100)
    assert (axis(axis.ticks[0]), axis(axis.ticks[-1])) == (0, 100)


def test_labels_are_short():
    assert [short_number(value) for value in (0.1, 20, 1_500_000)] == ["0.1", "20", "1.5M"]
