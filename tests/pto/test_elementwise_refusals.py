"""What the verifier refuses of the element-wise and reducing tile operations."""

import pytest

from tests.support.pto_checks import program, refusal

TILES = {
    "a": "i8[4, 8]",
    "wide": "i16[4, 8]",
    "ragged": "i8[4, 8], valid=[3, 8]",
    "turned": "i8[4, 8], layout=col",
    "line": "i8[8]",
    "column": "i8[4, 1]",
    "real": "f16[4, 8]",
    "p": "pred[4, 8]",
    "bytes": "raw[4, 8]",
    "image": "i8[1, 2, 2, 4], layout=nchw",
}


@pytest.mark.parametrize(
    ("use", "problem"),
    [
        ("TADD %a, %wide", "needs the same dtype"),
        ("TADD %a, %ragged", "needs the same shape"),
        ("TADD %a, %column", "needs the same shape"),
        ("TADD %a, %ragged {broadcast=true}", "cannot broadcast"),
        ("TADD %a, %line {broadcast=true}", "cannot broadcast"),
        ("TADD %turned, %turned", "needs the layout row"),
        ("TADD %p, %p", "but %p is tile<pred"),
        ("TADD %a, %a : tile<i16[4, 8]>", "gives tile<i8[4, 8]>"),
        ("TMAX %bytes, %bytes", "but %bytes is tile<raw"),
        ("TAND %real, %real", "but %real is tile<f16"),
        ("TSHL %p, %p", "but %p is tile<pred"),
        ("TEXP %a", "takes f16, bf16, f32"),
        ("TFMA %a, %a, %wide", "needs the same dtype"),
        ("TADDS %a {scalar=1.5}", "on i8 cannot take the scalar 1.5"),
        ("TCMP %a, %a", "needs the attribute 'mode'"),
        ("TCMPS %a {mode=less}", "cannot be 'less'"),
        ("TSEL %a, %a, %a", "takes a predicate first"),
        ("TSEL %p, %ragged, %ragged", "needs the same shape"),
        ("TSELS %p, %p {scalar=2}", "needs a scalar of 0 or 1"),
        ("TEXPANDS {scalar=1}", "needs the type of its result"),
        ("TCVT %a", "needs the type of its result"),
        ("TCVT %a : tile<i16[4, 4]>", "gives tile<i16[4, 8]>"),
        ("TCVT %a : tile<pred[4, 8]>", "cannot make pred of i8"),
        ("TCVT %image : tile<i8[1, 2, 2, 4], layout=nhwc>", "cannot turn the layout nchw"),
        ("TCVT %real {rmode=near} : tile<i8[4, 8]>", "cannot be 'near'"),
        ("TROWSUM %line", "needs 2 axes"),
        ("TROWSUM %turned", "needs the layout row"),
        ("TROWSUM %a : tile<i32[4, 1]>", "gives tile<i8[4, 1]>"),
        ("TCOLARGMAX %a : tile<i16[1, 8]>", "gives tile<i32[1, 8]>"),
        ("TROWEXPAND %a : tile<i8[4, 8]>", "the shape [4, 1]"),
        ("TROWEXPAND %column : tile<i8[8]>", "gives 2 axes"),
        ("TROWEXPAND %column : tile<i8[3, 8]>", "gives tile<i8[4, 8]>"),
        ("TCOLEXPANDADD %a, %column", "the shape [1, 8]"),
        ("TROWEXPANDADD %wide, %column", "needs the same dtype"),
        ("TROWEXPANDEXPDIF %a, %column", "takes f16, bf16, f32"),
    ],
)
def test_a_misuse_is_refused_at_its_line(use, problem):
    tiles = [f"%{name} = TEXPANDS : tile<{kind}>" for name, kind in TILES.items()]
    message = str(refusal(program("", "\n".join([*tiles, f"%d = {use}", "return %d"]))))
    assert problem in message
    assert f"test.pto:{len(tiles) + 3}:" in message
