"""The tile operations of the family MM."""

from tilewright.isa.pto.ir import FLOATS, Type
from tilewright.isa.pto.post_process import POST_PROCESS, check_post_process
from tilewright.isa.pto.signature import TRANSPOSES, Signature, Site

#: The type in which products of each type are added up.
ACCUMULATORS = {"i8": "i32", "i16": "i32", "u8": "u32", "u16": "u32", **dict.fromkeys(FLOATS, "f32")}


def _product(site: Site) -> Type:
    for role in site.operands:
        site.need_rank(role, 2)
    for role in ("a", "b"):
        site.need_dtype(role, *(("f16", "bf16") if "_MX" in site.name else ACCUMULATORS))
    (rows, depth), (others, columns) = site["a"].shape, site["b"].shape
    both, accumulator = f"{site.describe('a')} and {site.describe('b')}", ACCUMULATORS[site["a"].dtype]
    if accumulator != ACCUMULATORS[site["b"].dtype]:
        site.fail(
            f"needs both sides signed, both unsigned or both floats, but {both}", "convert one with TCVT", "b"
        )
    if depth != others:
        site.fail(f"needs MxK and KxN, but {both}", "give `b` as many valid rows as `a` has columns", "b")
    if site.name.startswith("TGEMV") and rows != 1:
        site.fail(f"takes one row on the left, but {site.describe('a')}", "use TMATMUL for more", "a")
    for role, shape in (("c", (rows, columns)), ("bias", (1, columns))):
        if role in site:
            site.need_dtype(role, accumulator)
            if site[role].shape != shape or site[role].layout != "row":
                wanted = Type(shape, accumulator, "tile")
                site.fail(f"needs {wanted}, but {site.describe(role)}", "give it that valid region", role)
    site.attributes["macs"] = rows * depth * columns
    return Type((rows, columns), check_post_process(site, accumulator), "tile")


def _signature(stem: str, ending: str) -> Signature:
    rows = 1 if stem.startswith("TGEMV") else 4
    operands, meaning, extra = {
        "": (("a", "b"), "`a @ b`", ""),
        "_BIAS": (("a", "b", "bias"), "`a @ b`, and then `bias` on each row", ", %bias: tile<A[1, 4]>"),
        "_ACC": (("c", "a", "b"), "`c + a @ b`", f", %c: tile<A[{rows}, 4]>"),
    }[ending]
    meaning += "; `a` is one row" * (rows == 1)
    meaning += "; f16 or bf16, which have no scales" * stem.endswith("_MX")
    use = f"%d = {stem}{ending} {', '.join(f'%{role}' for role in operands)}"
    return Signature(
        operands,
        _product,
        meaning,
        POST_PROCESS | TRANSPOSES,
        kind="tile",
        example=(f"%a: tile<T[{rows}, 8]>, %b: tile<T[8, 4]>{extra}", use),
    )


SIGNATURES = {
    stem + ending: _signature(stem, ending)
    for stem in ("TMATMUL", "TMATMUL_MX", "TGEMV", "TGEMV_MX")
    for ending in ("", "_BIAS", "_ACC")
}
MATRIX_NAMES = tuple(SIGNATURES)
