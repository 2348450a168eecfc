"""The public tile operations are all there, and their page is current."""

from tilewright.compiler.frontends.pto.rule import rules
from tilewright.golden.pto.interpreter import semantics
from tilewright.isa.pto.signature import signatures
from tilewright.verification.conformance import pto_manual

REFERENCE = """
TADD TSUB TMUL TDIV TREM TAND TOR TXOR TSHL TSHR TMAX TMIN TCMP TABS TNOT TNEG TRELU TEXP TLOG TRECIP TSQRT
TRSQRT TSEL TCVT TFMA TADDS TSUBS TMULS TDIVS TREMS TANDS TORS TXORS TSHLS TSHRS TMAXS TMINS TCMPS TSELS
TEXPANDS TROWSUM TROWPROD TROWMAX TROWMIN TROWARGMAX TROWARGMIN TCOLSUM TCOLPROD TCOLMAX TCOLMIN TCOLARGMAX
TCOLARGMIN TROWEXPAND TROWEXPANDADD TROWEXPANDSUB TROWEXPANDMUL TROWEXPANDDIV TROWEXPANDMAX TROWEXPANDMIN
TROWEXPANDEXPDIF TCOLEXPAND TCOLEXPANDADD TCOLEXPANDSUB TCOLEXPANDMUL TCOLEXPANDDIV TCOLEXPANDMAX
TCOLEXPANDMIN TCOLEXPANDEXPDIF TMATMUL TMATMUL_BIAS TMATMUL_ACC TMATMUL_MX TMATMUL_MX_BIAS TMATMUL_MX_ACC
TGEMV TGEMV_BIAS TGEMV_ACC TGEMV_MX TGEMV_MX_BIAS TGEMV_MX_ACC TLOAD TSTORE TPREFETCH MGATHER MSCATTER
MGATHER_MASK MSCATTER_MASK MGATHER_CAS GMOV TMOV TTRANS TCONCAT TEXTRACT TINSERT TFILLPAD TIMG2COL TCI TTRI
THISTOGRAM TQUANT TDEQUANT TSORT TMRGSORT TGATHER TSCATTER TPARTADD TPARTMUL TPARTMAX TPARTMIN
"""


def test_each_layer_has_exactly_the_reference_s_operations():
    assert len(set(REFERENCE.split())) == 109
    for entries in (signatures(), semantics(), rules()):
        assert {name for name in entries if name.isupper()} == set(REFERENCE.split())


def test_the_page_is_current():
    assert pto_manual.PAGE.read_text() == pto_manual.render(), (
        "run `python -m tilewright.verification.conformance.pto_manual`"
    )


def test_each_operation_has_a_form_and_only_floats_on_a_machine_without_them_need_the_host():
    lines = [line[2:-2].split(" | ") for line in pto_manual.PAGE.read_text().splitlines()]
    headings = next(cells for cells in lines if "Types" in cells)
    rows = {
        cells[0]: dict(zip(headings, cells, strict=True)) for cells in lines if len(cells) == len(headings)
    }
    for name in REFERENCE.split():
        row = rows[f"`{name}`"]
        integer = [status for heading, status in row.items() if heading.endswith(" integer")]
        assert row["Types"] and integer and not any("host" in status for status in integer), name
        assert "host" not in row["g2f float"], name
    assert "| `g2f` | 109 of 109 | 0 |" in pto_manual.PAGE.read_text()
