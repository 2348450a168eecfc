"""The tile operations of the family MEM, but for TLOAD and TSTORE."""

from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.ir import Type
from tilewright.isa.pto.operand_checks import need_planes
from tilewright.isa.pto.signature import Attribute, Signature, Site
from tilewright.isa.pto.signatures.memory import PLACE, locate
from tilewright.isa.pto.signatures.tile_elementwise import MOVABLE


def _prefetch(site: Site) -> tuple[()]:
    site.attributes["bitcast"] = False
    locate(site, "from", site.attributes["shape"], site["from"].dtype, clip=site.attributes["clip"])
    return ()


def _check_access(site: Site, role: str, dtype: str) -> None:
    need_planes(site)
    site.need_dtype("idx", "i32", "u32")
    site.need_same(*(other for other in site.operands if other != role), what=["shape"])
    if "p" in site and site["p"].dtype != "pred":
        site.fail(f"takes a predicate last, but {site.describe('p')}", "make one with TCMP or TCMPS", "p")
    if dtype not in MOVABLE:
        site.fail(f"cannot move {dtype}", f"it moves {', '.join(MOVABLE)}", role)
    if dtype != site[role].dtype and not site.attributes["bitcast"]:
        hint = "no cast is implicit; convert it, or add {bitcast=true}"
        site.fail(f"moves {dtype}, but {site.describe(role)}", hint, role)
    if item_bytes(dtype) > site[role].bytes:
        site.fail(f"has no room for one {dtype}: {site.describe(role)}", "enlarge it", role)


def _gather(site: Site) -> Type:
    result = site.declared[0] if site.declared else site["from"]
    _check_access(site, "from", result.dtype)
    site.attributes["fill"] = result.pad or 0
    return Type(site["idx"].shape, result.dtype, "tile")


def _scatter(site: Site) -> tuple[()]:
    _check_access(site, "into", site["a"].dtype)
    return ()


def _compare_and_swap(site: Site) -> Type:
    site.need_same("expect", "new", what=["dtype"])
    _check_access(site, "into", site["new"].dtype)
    return Type(site["idx"].shape, site["new"].dtype, "tile")


def _move(site: Site) -> Type:
    peer = site.attributes["peer"]
    if isinstance(peer, int) and peer:
        site.fail(f"cannot reach core {peer}", "the machine has one core, so `peer` is 0", "peer")
    site.limit(peer, 0, 0, "names a `peer` other than 0, but the machine has one core")
    return site["a"]


_BITCAST = {"bitcast": PLACE["bitcast"]}
_FROM = "%m: tensor<T[8, 8]>, %idx: tile<i32[2, 4]>"
_INTO = "%m: out segment<T[8, 8]>, %a: tile<T[2, 4]>, %idx: tile<i32[2, 4]>"
_MASK = "%p: tile<pred[2, 4]>"

SIGNATURES = {
    "TPREFETCH": Signature(
        ("from",),
        _prefetch,
        "Faults where a TLOAD of `shape` would, and moves nothing",
        {
            "shape": Attribute("ints", low=1, high=1 << 30, length=2),
            **{key: rule for key, rule in PLACE.items() if key != "bitcast"},
            "clip": Attribute("bool", False),
        },
        kind="tile",
        example=("%m: tensor<T[8, 8]>", "TPREFETCH %m {at=[2, 0], shape=[4, 8]}"),
    ),
    "MGATHER": Signature(
        ("from", "idx"),
        _gather,
        "The elements at the byte offsets `idx`; one that is misaligned or outside faults",
        _BITCAST,
        kind="tile",
        pads=True,
        example=(_FROM, "%d = MGATHER %m, %idx"),
    ),
    "MGATHER_MASK": Signature(
        ("from", "idx", "p"),
        _gather,
        "MGATHER where `p` holds; elsewhere no access, and the declared `pad` or else 0",
        _BITCAST,
        kind="tile",
        pads=True,
        example=(f"{_FROM}, {_MASK}", "%d = MGATHER_MASK %m, %idx, %p"),
    ),
    "MSCATTER": Signature(
        ("into", "a", "idx"),
        _scatter,
        "Writes `a` to the byte offsets `idx`, in row-major order, so the last of equal offsets wins",
        _BITCAST,
        kind="tile",
        example=(_INTO, "MSCATTER %m, %a, %idx"),
    ),
    "MSCATTER_MASK": Signature(
        ("into", "a", "idx", "p"),
        _scatter,
        "MSCATTER where `p` holds; elsewhere no access",
        _BITCAST,
        kind="tile",
        example=(f"{_INTO}, {_MASK}", "MSCATTER_MASK %m, %a, %idx, %p"),
    ),
    "MGATHER_CAS": Signature(
        ("into", "idx", "expect", "new"),
        _compare_and_swap,
        "MGATHER, which in row-major order stores `new` over each element that has the bits of `expect`",
        _BITCAST,
        kind="tile",
        pads=True,
        updates=True,
        example=(f"{_INTO}, %b: tile<T[2, 4]>", "%d = MGATHER_CAS %m, %idx, %a, %b"),
    ),
    "GMOV": Signature(
        ("a",),
        _move,
        "A copy of the tile that the core `peer` holds; there is only core 0",
        {"peer": Attribute("scalar", 0)},
        kind="tile",
        example=("%a: tile<T[4, 8]>", "%d = GMOV %a {peer=0}"),
    ),
}
