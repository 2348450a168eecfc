"""Matrix products and convolutions of tensors."""

import math

from tilewright.isa.pto import operand_checks as checks
from tilewright.isa.pto.ir import FLOATS, INTEGERS, NUMBERS, Type
from tilewright.isa.pto.signature import TRANSPOSES, Attribute, Signature, Site


def _sum_type(site: Site, left: str, right: str) -> str:
    """Integer factors may differ in width and sign, as the product of any two is defined."""
    site.need_dtype(left, *NUMBERS)
    site.need_dtype(right, *([site[left].dtype] if site[left].dtype in FLOATS else INTEGERS))
    return checks.accumulator(site, left)


def _matmul(site: Site) -> Type:
    for role in "ab":
        site.need_rank(role, 2 if site.name == "matmul" else 3)
    dtype, a, b = _sum_type(site, "a", "b"), site["a"].shape, site["b"].shape
    found = f"{site.describe('a')} and {site.describe('b')}"
    if a[-1] != b[-2]:
        site.fail(f"needs shapes MxK and KxN, but {found}", "correct a shape, or use `transpose`", "b")
    batch = max(a[:-2], b[:-2])
    if min(a[:-2], b[:-2]) not in (batch, (1,)):
        site.fail(f"has two sizes of batch: {found}", "make them equal, or one of them 1", "b")
    shape = (*batch, a[-2], b[-1])
    site.attributes["macs"] = math.prod(shape) * a[-1]
    return Type(shape, dtype)


def _conv2d(site: Site) -> Type:
    batch, _, _, channels = checks.image_shape(site)
    site.need_rank("w", 4)
    dtype, groups = _sum_type(site, "x", "w"), site.attributes["groups"]
    *kernel, depth, outputs = site["w"].shape
    if site["w"].layout != "row" or depth * groups != channels or outputs % groups:
        problem = f"has {channels} channels in {groups} group(s), but {site.describe('w')}"
        site.fail(problem, "weights are KH x KW x (C / groups) x O, row major, and groups divides O", "w")
    if "bias" in site and (site["bias"].dtype, site["bias"].shape) != (dtype, (outputs,)):
        hint = "give one value of the accumulator's type for each output channel"
        site.fail(f"needs a bias of {dtype}[{outputs}], but {site.describe('bias')}", hint, "bias")
    spans = [(size - 1) * gap + 1 for size, gap in zip(kernel, site.attributes["dilation"], strict=True)]
    shape = (batch, *checks.window_positions(site, spans), outputs)
    site.attributes["macs"] = math.prod((*shape, *kernel, depth))
    return checks.image_type(site["x"].layout, dtype, shape)


SIGNATURES = {
    "matmul": Signature(("a", "b"), _matmul, "MxK by KxN, in `accum_dtype`", checks.ACCUMULATOR | TRANSPOSES),
    "batch_matmul": Signature(
        ("a", "b"), _matmul, "BxMxK by BxKxN; either B may be 1", checks.ACCUMULATOR | TRANSPOSES
    ),
    "conv2d": Signature(
        ("x", "w", "bias?"),
        _conv2d,
        "Slides `w`, which is KH x KW x (C / groups) x O, over the image `x`",
        {
            **checks.ACCUMULATOR,
            **checks.PADDING,
            "stride": checks.pair((1, 1)),
            "dilation": checks.pair((1, 1)),
            "groups": Attribute("int", 1, low=1, high=1 << 31),
        },
    ),
}
