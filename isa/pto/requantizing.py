"""The ending that the quantised operations share: scale, add `zero`, clamp."""

from collections.abc import Sequence

import numpy as np

from tilewright.isa.dtypes import DTYPES
from tilewright.isa.pto.ir import INTEGERS
from tilewright.isa.pto.scalars import HIGHEST, LOWEST
from tilewright.isa.pto.signature import Attribute, Site

ZERO = Attribute("int", 0, low=-(1 << 16), high=(1 << 16) - 1)
MULTIPLIER = Attribute("int", 1, low=LOWEST, high=HIGHEST)
SHIFT = Attribute("int", 0, low=0, high=62)
ENDING = {
    "shift": SHIFT,
    "rounding": Attribute("word", "floor", ("floor", "up", "away", "double")),
    "zero": ZERO,
    **dict.fromkeys(("low", "high"), Attribute("int", None, low=LOWEST, high=HIGHEST)),
}
#: The ending that leaves an int32 as it is.
UNSCALED = {"multiplier": 1, "shift": 0, "rounding": "floor", "zero": 0, "low": LOWEST, "high": HIGHEST}


def type_limits(dtype: str) -> tuple[int, int]:
    """As far as 32 signed bits reach."""
    limits = np.iinfo(DTYPES[dtype])
    return int(limits.min), min(int(limits.max), HIGHEST)


def result_dtype(site: Site, default: str, allowed: Sequence[str] = INTEGERS) -> str:
    dtype = site.declared[0].dtype if site.declared else default
    if dtype not in allowed:
        site.fail(f"cannot give {dtype}", f"declare one of {', '.join(allowed)}")
    return dtype


def complete_ending(site: Site, default: str) -> str:
    """Gives the result's element type, whose limits stand in for a missing `low` or `high`."""
    dtype = result_dtype(site, default)
    for key, limit in zip(("low", "high"), type_limits(dtype), strict=True):
        if site.attributes[key] is None:
            site.attributes[key] = limit
    return dtype


def need_elements(site: Site, role: str, count: int, *dtypes: str) -> None:
    site.need_dtype(role, *dtypes)
    if site[role].elements != count:
        problem = f"needs {count:,} elements in its {role}, but {site.describe(role)}"
        site.fail(problem, "a table has 256 entries, and other parameters one for each channel", role)
