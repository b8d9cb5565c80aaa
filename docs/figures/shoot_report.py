"""Take the README's screenshot: `shardsmith report` on the sample build's Dirichlet split.

From the root of the checkout, after `make shards`:

    python=$(python3 scripts/environment.py browser requirements/conformance/browser.txt)
    PYTHONPATH=. "$python" docs/figures/shoot_report.py
"""

import argparse
import io
import tempfile
from pathlib import Path

from PIL import Image

from shardsmith.report.page import report
from tests.support.reports import chromium

WIDTH, SCALE, MARGIN = 1120, 1.5, 14


def screenshot(page_file: Path) -> Image.Image:
    """From the verdict down to the first row of images."""
    with chromium() as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": 900}, device_scale_factor=SCALE)
        page.goto(page_file.as_uri())
        last = page.locator(".strip").first.bounding_box()
        area = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"] + MARGIN}
        return Image.open(io.BytesIO(page.screenshot(full_page=True, clip=area))).convert("RGB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="data/shards/split/dirichlet")
    with tempfile.TemporaryDirectory() as scratch:
        page_file = Path(scratch) / "report.html"
        report(parser.parse_args().dataset, page_file, deep=True)  # as `make shards` validates
        image = screenshot(page_file)
    small = image.quantize(256, Image.Quantize.MEDIANCUT, kmeans=2, dither=Image.Dither.NONE)
    small.save(Path(__file__).with_name("report.png"), optimize=True)


if __name__ == "__main__":
    main()
