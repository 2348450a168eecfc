"""Operations that check, order or advise, and the choice between two values."""

from tilewright.isa.pto.ir import Type
from tilewright.isa.pto.scalars import truth
from tilewright.isa.pto.signature import Attribute, Signature, Site


def _nothing(site: Site) -> tuple[()]:
    return ()


def _shape_check(site: Site) -> tuple[()]:
    message = site.attributes["message"]
    site.limit(truth(site.attributes["that"]), 1, 1, f"failed: {message}" if message else "failed")
    return ()


def _select(site: Site) -> Type:
    site.need_same("a", "b", what=("dtype", "shape", "layout"))
    if site["a"].kind != site["b"].kind:
        site.fail(
            f"needs one kind, but {site.describe('a')} and {site.describe('b')}",
            "give two tensors or two tiles",
        )
    site.attributes["when"] = truth(site.attributes["when"])
    return Type(site["a"].shape, site["a"].dtype, site["a"].kind, site["a"].layout)


def _hint(site: Site) -> tuple[()]:
    if site.attributes["align"].bit_count() != 1:
        site.fail("needs a power of two as `align`", "give bytes, as in align=64", "align")
    return ()


SIGNATURES = {
    "shape_hint": Signature((), _nothing, "The sizes of dimensions that nothing else binds", is_open=True),
    "shape_check": Signature(
        (),
        _shape_check,
        "Fails with `message` unless `that` holds",
        {"that": Attribute("scalar"), "message": Attribute("text", "")},
    ),
    "barrier": Signature(
        (),
        _nothing,
        "Makes earlier stores visible to later loads",
        {"scope": Attribute("word", "local", ("local", "global")), "tag": Attribute("text", "")},
    ),
    "last_iteration": Signature((), _nothing, "The innermost loop around it ends after this iteration"),
    "select": Signature(
        ("a", "b"),
        _select,
        "`a` if the scalar `when` is not 0, else `b`",
        {"when": Attribute("scalar")},
        kind=None,
    ),
    "hint": Signature(
        ("of",),
        _hint,
        "Advice on where a value lies",
        {
            "align": Attribute("int", 1, low=1, high=4096),
            "row_padding": Attribute("int", 0, low=0, high=4096),
            "zero_copy": Attribute("bool", False),
        },
        kind=None,
    ),
    "layer": Signature(
        (),
        _nothing,
        "Names the operations that follow in reports",
        {"name": Attribute("text"), "op": Attribute("text", ""), "macs": Attribute("int", None, low=0)},
    ),
}
