import runpy
from pathlib import Path

from shardsmith.policy.partitioners import PARTITIONERS
from tests.support.files import words_of

DOCS = Path(__file__).parents[2] / "docs"


def test_the_manual_shows_a_current_image_of_every_scheme(tmp_path):
    runpy.run_path(str(DOCS / "figures" / "draw_partitions.py"))["main"](tmp_path)
    drawn = {path.name: words_of(path) for path in tmp_path.iterdir()}
    assert {f"partition-{scheme}.svg" for scheme in PARTITIONERS} <= set(drawn)
    assert drawn == {path.name: words_of(path) for path in DOCS.glob("figures/partition-*.svg")}
    page = (DOCS / "partitions.md").read_text("utf-8")
    assert [name for name in drawn if f"(figures/{name})" not in page] == []
