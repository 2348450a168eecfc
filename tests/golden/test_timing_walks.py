"""The cycle model's closed forms, against walking every step."""

from itertools import groupby

from hypothesis import given
from hypothesis import strategies as st

from tilewright.golden.timing.rates import blocks_touched
from tilewright.golden.timing.walks import stays
from tilewright.isa.footprint import Footprint


def dims(fewest, most, stride):
    return st.lists(st.tuples(st.integers(1, 12), st.integers(0, stride)), min_size=fewest, max_size=most)


def addresses(base, nest):
    return Footprint("sram", False, base, 1, tuple(nest)).addresses()


@given(st.integers(-100, 40_000), dims(1, 3, 3000))
def test_stays_are_the_runs_of_one_bank(tiny, base, nest):
    banks = addresses(base, nest) % 32768 // 8192
    assert list(stays(tiny.arch, base, nest)) == [(bank, len(list(run))) for bank, run in groupby(banks)]


@given(st.integers(0, 500), st.integers(1, 300), dims(2, 2, 200), st.sampled_from([4, 8, 128]))
def test_blocks_are_counted_for_each_row(offset, size, nest, block):
    (n1, offset1), (n2, offset2) = nest
    fields = {"offset": offset, "size": size, "n1": n1, "offset1": offset1, "n2": n2, "offset2": offset2}
    rows = addresses(offset, nest)
    assert blocks_touched(fields, block) == sum((rows + size - 1) // block - rows // block + 1)
