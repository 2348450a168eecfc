"""Softmax, layer norm and GELU, of floats and of quantised 8-bit values."""

from dataclasses import replace

import numpy as np

from tilewright.isa.dtypes import DTYPES
from tilewright.isa.pto import operand_checks as checks
from tilewright.isa.pto.ir import FLOATS, Type
from tilewright.isa.pto.signature import Attribute, Signature, Site

_BYTES, _SHORT = ("i8", "u8"), ("i8", "u8", "i16", "u16")
_STEP, _ZERO = Attribute("float", None), Attribute("int", None)
_QUANTISED = {"scale": _STEP, "zero": _ZERO, "out_scale": _STEP, "out_zero": _ZERO}
_AFFINE = {"gamma_scale": _STEP, "beta_scale": _STEP}
#: The longest rows whose sums fit 32 bits.
LONGEST_ROW = {"softmax": 4095, "layer_norm": 32768}


def _result(site: Site, role: str, results: tuple[str, ...]) -> Type:
    """Checks the steps and zero points, which integers need and floats must not have."""
    site.need_dtype(role, *_BYTES, *FLOATS)
    x, given = site[role], site.attributes
    names = [name for name in _QUANTISED if name in given]
    if x.dtype in FLOATS:
        checks.unused(site, role, *names, "dtype")
        return x
    dtype = checks.result_dtype(site, x.dtype)
    if dtype not in results:
        site.fail(f"of {x.dtype} cannot give {dtype}", f"it gives {', '.join(results)}")
    for name in names:
        if name.endswith("scale"):
            _need_step(site, role, name)
        else:
            info, given[name] = np.iinfo(DTYPES[x.dtype if name == "zero" else dtype]), given[name] or 0
            checks.need_between(site, name, int(info.min), int(info.max))
    return replace(x, dtype=dtype)


def _need_step(site: Site, role: str, name: str) -> None:
    checks.needed(site, role, name)
    checks.need_between(site, name, 1e-6, 1e6)


def _over_rows(site: Site, results: tuple[str, ...]) -> Type:
    result, x = _result(site, "x", results), site["x"]
    axis = site.attributes["axis"] = checks.axis_of(site, site.attributes.get("axis", -1), "axis")
    if checks.accumulator(site, "x") == "u32":
        site.fail("cannot sum in u32", "use i32", "accum_dtype")
    if x.dtype not in FLOATS and x.shape[axis] > LONGEST_ROW[site.name]:
        problem = f"of integers takes rows of at most {LONGEST_ROW[site.name]:,}, but {site.describe('x')}"
        site.fail(problem, "shorten the rows, or `cast` to a float", "x")
    return result


def _layer_norm(site: Site) -> Type:
    result, x, given = _over_rows(site, _BYTES), site["x"], site.attributes
    checks.need_between(site, "epsilon", 0, 1e30 if x.dtype in FLOATS else 4096 * given["scale"] ** 2)
    for role in ("gamma", "beta"):
        if role in site:
            site.need_dtype(role, *([x.dtype] if x.dtype in FLOATS else ["i8", "i16"]))
            if site[role].shape != x.shape[-1:]:
                found = f"{site.describe('x')} and {site.describe(role)}"
                site.fail(f"needs a {role} for each column, but {found}", f"make it [{x.shape[-1]}]", role)
        if role in site and x.dtype not in FLOATS:
            _need_step(site, role, f"{role}_scale")
        else:
            checks.unused(site, "x", f"{role}_scale")
    return result


SIGNATURES = {
    "softmax": Signature(
        ("x",),
        lambda site: _over_rows(site, _SHORT),
        "Probabilities along `axis`; for integers, 0 to 1 spans the result's type",
        {**checks.ACCUMULATOR, "axis": Attribute("int", -1), "scale": _STEP, "zero": _ZERO}
        | checks.RESULT_DTYPE,
    ),
    "layer_norm": Signature(
        ("x", "gamma?", "beta?"),
        _layer_norm,
        "`(x - mean) / sqrt(variance + epsilon) * gamma + beta` along the last axis",
        {**checks.ACCUMULATOR, "epsilon": Attribute("float", 1e-5), **_QUANTISED, **_AFFINE}
        | checks.RESULT_DTYPE,
    ),
    "gelu": Signature(
        ("a",),
        lambda site: _result(site, "a", _SHORT),
        "`a` times the normal distribution's share below `a`",
        _QUANTISED | checks.RESULT_DTYPE,
        elementwise=True,
    ),
}
