"""Makes report.png, the top of a model's profile. From the repository's root, with Chromium on PATH:

python -m docs.images.picture_report $TILEWRIGHT_MODELS/vww_96_int8.tflite
"""

import sys
import tempfile
from pathlib import Path

import tilewright
from tests.support.browser import chromium

WIDTH = 1200


def main(model: str) -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        report = Path(folder) / "report.html"
        tilewright.profile(model, output=report)
        page = browser.new_page(viewport={"width": WIDTH, "height": 800}, color_scheme="light")
        page.goto(report.as_uri())
        last = page.locator("#timeline").bounding_box()
        top = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"] + 12}
        page.screenshot(path=Path(__file__).with_name("report.png"), full_page=True, clip=top)


if __name__ == "__main__":
    main(*sys.argv[1:])
