import http.server
import itertools
import re
import threading

import numpy as np
import pytest
from PIL import Image

from shardsmith.checks.findings import Validation
from shardsmith.pipelines.segmentation import segmentation
from shardsmith.pipelines.split import split
from shardsmith.pipelines.sweep import sweep
from shardsmith.report.page import report, write_report
from tests.support import reports
from tests.support.reports import MARKUP, result_of, write_pairs, write_photos

NAMES = [*MARKUP, *(f"plain {n}" for n in range(30))]
TABLE = np.arange(1, 1 + 30 * 40).reshape(30, 40)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    root = tmp_path_factory.mktemp("pages")
    out, photos = root / "shards", write_photos(root / "photos", NAMES, each=2)
    tars = {"format": "webdataset", "clients": 2, "workers": 1}
    split(photos, out / MARKUP[0], classes=MARKUP, **tars)
    split(photos, out / "wide", **tars)
    (out / "wide" / MARKUP[2]).write_text("an extra file")
    sweep(photos, out / "sweep", clients=[2, 3], workers=1)
    images, masks = write_pairs(root)
    segmentation(images, out / "pairs", masks=masks, size=16, meta={"x": "</script>"}, workers=1)
    report(out, root / "many.html", workers=1)
    made_up = {
        "huge": reports.thousand_by_thousand(root / "x", reports.many_findings(3000)),
        "identities": reports.six_thousand_identities(root / "x"),
        "drawn": Validation([result_of(root / "x", TABLE)]),
        "table": Validation([result_of(root / "x", [[1, 3], [1500, 0]])]),
    }
    for name, validation in made_up.items():
        write_report(validation, root / f"{name}.html", no_thumbnails=True)
    return {path.stem: path for path in root.glob("*.html")}


def tip(page):
    return page.locator("#tip").text_content().splitlines()


def luminance(colour):
    """WCAG's, of "rgb(r, g, b)"."""
    values = np.array(re.findall(r"[\d.]+", colour)[:3], float) / 255
    linear = np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


@pytest.mark.parametrize("width", [360, 1200])
@pytest.mark.parametrize("name", ["many", "huge", "identities"])
def test_the_verdict_is_in_view_and_nothing_overflows_or_collides(pages, visit, name, width):
    page = visit(pages[name], width)
    assert page.locator("h1").inner_text().startswith("Passed" if "id" in name else "Failed")
    assert page.locator("h1").bounding_box()["y"] < 200
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    for axis in page.locator(".x").all():
        boxes = [each.bounding_box() for each in axis.locator("span:visible").all()]
        assert all(a["x"] + a["width"] <= b["x"] for a, b in itertools.pairwise(boxes))


def test_markup_in_names_stays_text(pages, visit):
    page = visit(pages["many"])
    assert sorted(page.locator("#dataset-1 .heat thead span").all_inner_texts()) == sorted(MARKUP)
    assert page.locator("#dataset-1 h2").inner_text() == MARKUP[0]
    assert MARKUP[2] in page.locator("#findings").inner_text()
    plot, read = page.locator("#dataset-4 .heat-map .plot"), set()
    plot.focus()
    page.wait_for_timeout(100)  # scrolling hides the tip
    for _ in NAMES:
        page.keyboard.press("ArrowRight")
        read.add(tip(page)[1].removeprefix("client 0 · "))
    assert read == set(NAMES)
    assert page.locator("#bold, img[src=x], #tip *").count() == 0
    assert page.locator("script").count() == 1


def test_the_policy_stops_requests_and_scripts_that_are_added(pages, browser):
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    attempt = """async url => {
        document.body.append(Object.assign(document.createElement("script"), {text: "ran = 1"}));
        await fetch(url).catch(() => {});
        await Object.assign(new Image(), {src: url}).decode().catch(() => {});
        return "ran" in window;
    }"""
    unguarded = pages["table"].with_name("unguarded.htm")
    unguarded.write_text(re.sub("<meta http-equiv[^>]*>", "", pages["table"].read_text()))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page, ran = browser.new_page(), []
        for path in (pages["table"], unguarded):
            page.goto(path.as_uri())
            ran.append(page.evaluate(attempt, f"http://127.0.0.1:{server.server_port}/{path.stem}"))
        page.close()
        server.shutdown()
    assert (ran, set(asked)) == ([False, True], {"/unguarded"})


def test_a_table_cell_and_a_bar_give_their_values(pages, visit):
    page = visit(pages["table"])
    page.locator(".heat tbody td").nth(1).hover()
    assert tip(page) == ["3 records", "client 0 · class 1", "75.0% of the row"]
    page.locator(".sizes .plot").hover(position={"x": 300, "y": 20})
    assert tip(page) == ["1,500 records", "client 1"]


def test_a_drawn_cell_gives_its_value_to_the_pointer_and_the_keys(pages, visit):
    page = visit(pages["drawn"])
    plot = page.locator(".heat-map .plot")
    box = plot.bounding_box()
    plot.click(position={"x": box["width"] * 12.5 / 40, "y": box["height"] * 7.5 / 30})
    assert tip(page)[:2] == [f"{TABLE[7, 12]} records", "client 7 · class 12"]
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Shift+ArrowRight")
    assert tip(page)[:2] == [f"{TABLE[8, 22]} records", "client 8 · class 22"]
    page.keyboard.press("Escape")
    assert tip(page) == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_shades_read_in_order_without_hue_and_numbers_stand_out(pages, visit, scheme):
    page = visit(pages["table"], color_scheme=scheme)
    colours = page.locator(".heat tbody td").first.evaluate(
        """cell => [0, 1, 2, 3, 4, 5, 6, 7].map(shade => {
            cell.className = `s${shade}`;
            return [getComputedStyle(cell).backgroundColor, getComputedStyle(cell).color];
        })"""
    )
    shades, inks = np.array([[luminance(each) for each in pair] for pair in colours]).T
    assert (np.diff(shades) * (1 if scheme == "dark" else -1) > 0.015).all()
    assert ((np.maximum(shades, inks) + 0.05) / (np.minimum(shades, inks) + 0.05) >= 4.5).all()


def test_images_load_and_masks_can_be_hidden(pages, visit):
    page = visit(pages["many"])
    assert page.evaluate("[...document.images].every(each => each.naturalWidth > 0)")
    assert page.locator(".overlay").first.is_visible()
    page.get_by_label("Show masks").uncheck()
    assert not page.locator(".overlay").first.is_visible()


def test_copy_takes_the_command_as_one_line(pages, visit):
    page = visit(pages["many"], permissions=["clipboard-read", "clipboard-write"])
    page.locator("#dataset-3").get_by_role("button", name="Copy").click()
    page.get_by_role("button", name="Copied").wait_for()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == 'shardsmith sweep "$SOURCE" "$OUT" --clients 2,3'


def test_charts_are_drawn_without_scripts(pages, visit, tmp_path):
    page = visit(pages["drawn"], java_script_enabled=False)
    page.screenshot(path=tmp_path / "page.png", full_page=True)
    box, shot = page.locator(".cells").bounding_box(), Image.open(tmp_path / "page.png")
    top, bottom = (
        shot.convert("L").getpixel((box["x"] + 5, box["y"] + y)) for y in (5, box["height"] - 5)
    )
    assert top > 200 > 80 > bottom
