"""The front's page in a real browser."""

import tilewright
from tests.support.paths import ROOT


def test_the_page_fits_a_narrow_window_and_a_name_stays_text(visit, pool, tmp_path):
    model = tmp_path / "<script>alert(1)<img src=x>.pto"
    model.write_bytes((ROOT / "examples/pto/gemm.pto").read_bytes())
    report = tilewright.explore(model, "g1", dims={"M": 8}, count=4, folder=tmp_path / "out")
    page = visit(tmp_path / "out" / "front.html")
    text = page.inner_text("body")
    assert model.name in text and page.locator("script, img").count() == 0
    assert report.front and all(point.name in text for point in report.front)
    page.set_viewport_size({"width": 320, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
