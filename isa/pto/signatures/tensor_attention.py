"""Scaled dot-product attention."""

import math

import numpy as np

from tilewright.isa.pto import operand_checks as checks
from tilewright.isa.pto.ir import FLOATS, Type
from tilewright.isa.pto.signature import Attribute, Signature, Site


def _attention(site: Site) -> Type:
    site.need_dtype("q", *FLOATS)
    site.need_same("q", "k", "v", what=("dtype",))
    checks.accumulator(site, "q")
    for role in (role for role in "qkv" if len(site[role].shape) < 2):
        site.fail(f"needs matrices, but {site.describe(role)}", "add an axis with `reshape`", role)
    (queries, depth), (keys, width) = site["q"].shape[-2:], site["v"].shape[-2:]
    if site["k"].shape[-2:] != (keys, depth):
        found = f"{site.describe('q')}, {site.describe('k')} and {site.describe('v')}"
        site.fail(f"needs shapes SxD, TxD and TxE, but {found}", "give the keys untransposed", "k")
    batch: tuple[int, ...] = ()
    for role in site.operands:
        try:
            batch = np.broadcast_shapes(batch, site[role].shape[:-2])
        except ValueError:
            problem = f"has a batch of {list(batch)}, but {site.describe(role)}"
            site.fail(problem, "counted from the last axis, sizes must be equal or 1", role)
    if "mask" in site:
        site.need_dtype("mask", *FLOATS)
        sizes = zip(site["mask"].shape[::-1], (keys, queries), strict=False)
        if any(size not in (1, wanted) for size, wanted in sizes):
            problem = f"has {queries}x{keys} scores, but {site.describe('mask')}"
            site.fail(problem, "each of the mask's last two sizes must be that, or 1", "mask")
    if site.attributes["scale"] is None:
        site.attributes["scale"] = 1 / math.sqrt(depth)
    checks.need_between(site, "scale", -1e38, 1e38)
    site.attributes["macs"] = math.prod(batch) * queries * keys * (depth + width)
    return Type((*batch, queries, width), site["q"].dtype)


SIGNATURES = {
    "attention": Signature(
        ("q", "k", "v", "mask?"),
        _attention,
        "`softmax(scale * q kT + mask) v`, a block at a time; `scale` is by default `1 / sqrt(D)`",
        {**checks.ACCUMULATOR, "scale": Attribute("float", None)},
    )
}
