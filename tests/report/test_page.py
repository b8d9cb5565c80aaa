import base64
import html
import io
import json
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageColor

from shardsmith.checks.findings import Validation, error, warning
from shardsmith.cli.main import main
from shardsmith.core.errors import ShardsmithError, UsageError
from shardsmith.pipelines.segmentation import segmentation
from shardsmith.pipelines.split import split
from shardsmith.pipelines.sweep import sweep
from shardsmith.report.page import report, write_report
from shardsmith.report.section import Budget
from tests.support import reports
from tests.support.files import json_of
from tests.support.reports import MARKUP, result_of, write_pairs, write_photos


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    photos, out = write_photos(root / "photos"), root / "shards"
    split(photos, out / "tars", format="webdataset", clients=3, partition="by-class", workers=1)
    split(photos, out / "indices", format="indices", clients=2, workers=1)
    sweep(photos, out / "sweep", clients=[2, 3], workers=1)
    images, masks = write_pairs(root)
    segmentation(images, out / "pairs", masks=masks, size=16, val=0.25, workers=1)
    return out


@pytest.fixture
def page_of(tmp_path):
    def written(subject, **options):
        out = tmp_path / "page.html"
        if isinstance(subject, Validation):
            write_report(subject, out, no_thumbnails=True, **options)
        else:
            report(subject, out, workers=1, **options)
        return out.read_text("utf-8")

    return written


def words(page):
    body = page[page.index("<body>") : page.index("<script>")]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def images(page, kind):
    found = re.findall(rf'src="data:image/{kind};base64,([^"]+)"', page)
    return [Image.open(io.BytesIO(base64.b64decode(each))) for each in found]


def test_one_dataset(built, page_of):
    text = words(page_of(built / "tars"))
    assert "Passed No check found a fault" in text
    assert "Client ant bee cat All" in text
    assert "All 8 8 8 24" in text
    assert "67% of the training records" in text  # three clients of one class each: 1 - 1/3
    assert '"$OUT" --clients 3 --format webdataset --partition by-class' in text


def test_many_datasets_each_have_a_section(built, page_of):
    page = page_of(built)
    assert re.findall(r"<h2>(\w+)</h2>", page) == ["Datasets", "indices", "pairs", "sweep", "tars"]
    assert "Partitions 2" in words(page)


def test_the_bytes_do_not_depend_on_the_place(built, page_of, tmp_path, monkeypatch):
    one, other = (shutil.copytree(built, tmp_path / name / "shards") for name in "ab")
    for copy in (one, other):
        (copy / "tars/client_0001/train-000000.tar").write_bytes(b"not a tar")
        (copy / "pairs/manifest.json").write_text("{")
    first = page_of(one)
    monkeypatch.chdir(other)
    assert page_of(Path()) == first
    assert "Failed" in first
    assert str(tmp_path) not in first


def test_thumbnails_show_the_class_that_they_name(built, page_of):
    page = page_of(built / "tars")
    names = re.findall(r'alt="(ant|bee|cat)', page)
    reds = [round(each.getpixel((0, 0))[0] / 60) for each in images(page, "jpeg")]
    assert set(names) == {"ant", "bee", "cat"}
    assert [("ant", "bee", "cat")[red] for red in reds] == names


def test_thumbnails_keep_to_their_budget(built, page_of, monkeypatch):
    monkeypatch.setattr(Budget, "shared_by", lambda *_: Budget(900, 9, 9, image_bytes=4000))
    found = re.findall(r'src="(data:image[^"]+)"', page_of(built / "tars"))
    assert 0 < sum(map(len, found)) <= 4000


def test_masks_are_overlaid_in_the_colours_of_the_legend(built, page_of):
    page = page_of(built / "pairs")
    legend = {n: ImageColor.getrgb(c) for c, n in re.findall(r'nd:(#\w+)"></i>class (\d)', page)}
    overlay = images(page, "png")[0].resize((4, 4), Image.Resampling.NEAREST)
    assert overlay.getpixel((0, 3))[:3] == legend["1"] != legend["2"]
    assert overlay.getpixel((3, 0))[:3] == legend["2"]
    assert overlay.getpixel((3, 3))[3] == 0


def test_no_thumbnails_leaves_out_every_image(built, tmp_path, capsys):
    out = tmp_path / "new" / "page.html"
    assert main(["report", str(built), "--out", str(out), "--no-thumbnails", "--workers=1"]) == 0
    assert "passed" in capsys.readouterr().out
    assert not re.search("<img|<image|base64", out.read_text("utf-8"))


def test_data_that_others_wrote(built, page_of):
    page = page_of(built.parent / "photos")
    assert "no manifest" in words(page)
    assert images(page, "jpeg")


@pytest.mark.parametrize("name", ["manifest.json", "classes.json", "client_0000/train-000000.tar"])
def test_a_damaged_dataset_still_gets_its_page(built, page_of, tmp_path, name):
    copy = shutil.copytree(built / "tars", tmp_path / "tars")
    (copy / name).write_bytes((copy / name).read_bytes()[:100])
    text = words(page_of(copy))
    assert name in text[text.index("Failed, with") : text.index("Format")]


def test_warnings_pass_and_names_stay_text(page_of, tmp_path):
    findings = [warning("duplicates", name, name, name) for name in [*MARKUP, "caf\udce9"]]
    page = page_of(Validation([result_of(tmp_path / MARKUP[0], [[1], [2]], findings)]))
    assert "Passed, with 5 warnings" in words(page)
    assert all(name in words(page) for name in [*MARKUP, "caf\\udce9"])
    assert not re.search("<img|<b id|<script>alert", page)


def test_a_command_may_be_given_for_a_folder_of_datasets(page_of, tmp_path):
    results = [result_of(tmp_path / name, [[1]]) for name in ("a/x", "a/y", "b")]
    page = page_of(Validation(results), commands={tmp_path / "a": "dvc repro a"})
    assert page.count("dvc repro a") == 2


def test_huge_datasets_stay_small_and_hide_no_kind_of_finding(page_of, tmp_path):
    page = page_of(reports.thousand_by_thousand(tmp_path / "x", reports.many_findings(5000)))
    assert len(page.encode()) < 1_000_000  # which leaves room for the thumbnails' budget
    assert all(each in page for each in ("5,001 errors", "notes.txt", "val/0.jpg"))
    assert len(page_of(reports.six_thousand_identities(tmp_path / "x")).encode()) < 1_000_000


def test_among_very_many_datasets_a_failed_one_keeps_its_section(page_of, tmp_path):
    results = [result_of(tmp_path / f"d{n}", [[1]]) for n in range(60)]
    results.append(result_of(tmp_path / "last", [[1]], [error("files", "f", "is missing.")]))
    page = page_of(Validation(results))
    assert all(each in page for each in ("<h2>last</h2>", "is missing.", ">d59<"))
    assert "<h2>d59</h2>" not in page


def test_places_that_would_spoil_data_are_refused(built, tmp_path):
    (tmp_path / "link").symlink_to(built / "tars")
    (tmp_path / "train.rec").write_text("data")
    photos = built.parent / "photos"
    for out, reason in [
        (built / "sweep/new/page.html", "inside the dataset"),
        (tmp_path / "link/page.html", "inside the dataset"),
        (photos / "page.html", "inside the dataset"),
        (tmp_path / "train.rec", "not an .html file"),
        (tmp_path / "figure.pdf", "not an .html file"),
        (tmp_path, "is a folder"),
    ]:
        with pytest.raises(UsageError, match=reason):
            report(photos, out, workers=1)
    assert not list(built.parent.rglob("page.html"))


def test_a_failed_write_keeps_the_old_page(page_of, tmp_path, monkeypatch):
    old = page_of(Validation([result_of(tmp_path / "old", [[1]])]))

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(ShardsmithError, match="No space left"):
        page_of(Validation([result_of(tmp_path / "new", [[1]])]))
    assert [path.read_text("utf-8") for path in tmp_path.iterdir()] == [old]


def test_clients_are_named_by_their_value(tmp_path, page_of):
    photos = write_photos(tmp_path / "photos")
    sites = {"ant": "Oslo", "bee": MARKUP[0], "cat": "Oslo"}
    rows = [
        f"{path.relative_to(tmp_path)},{path.parent.name},{sites[path.parent.name]}\n"
        for path in sorted(photos.glob("*/*"))
    ]
    (table := tmp_path / "labels.csv").write_text("path,label,site\n" + "".join(rows))
    options = {"format": "folder", "partition": "natural", "by": "site", "workers": 1}
    split(table, tmp_path / "two", **options)
    page = page_of(tmp_path / "two")
    assert f"{MARKUP[0]} 0 8 0 8 Oslo 8 0 8 16" in words(page)
    assert "<h4>Oslo</h4>" in page
    assert MARKUP[0] not in page
    split(table, tmp_path / "four", clients=4, **options)
    assert re.findall(r'<th scope="row">(Oslo.*?)<', page_of(tmp_path / "four")) == [
        "Oslo (2)",
        "Oslo (3)",
    ]


def test_the_clients_test_sets_and_dropped_samples_are_shown_apart(tmp_path, page_of):
    photos = write_photos(tmp_path / "photos", each=12)
    (listed := tmp_path / "exclude.txt").write_text(
        "".join(f"{name}/{n}.png\n" for name in ("ant", "bee", "cat") for n in (0, 1))
    )
    holdouts = {"test": 0.2, "client_test": 0.25, "exclude": listed}
    split(photos, tmp_path / "out", format="indices", clients=2, workers=1, **holdouts)
    text = words(page_of(tmp_path / "out"))
    assert "train 18 · test 6 · client test 6" in text
    assert "6 samples dropped on purpose manifest.json names each. ant/0.png" in text
    assert f"Label skew {json_of(tmp_path / 'out/partition.json')['skew']:.2f}" in text


def test_a_sweep_has_a_heat_map_of_each_partition_of_its_first_seed(tmp_path, page_of):
    photos, out = write_photos(tmp_path / "photos"), tmp_path / "out"
    sweep(photos, out, partition=["by-class", "iid"], clients=3, seed=[4, 5], workers=1)
    page = page_of(out)
    by_class, iid = (json.loads(each)["cells"] for each in re.findall("data-grid='(.*?)'", page))
    assert sorted(by_class) == [[0, 0, 8], [0, 8, 0], [8, 0, 0]]
    assert list(map(sum, iid)) == [8, 8, 8]
    assert re.search("at seed 4.* By class label skew 0.67 .* IID label skew", words(page))
    (out / "labels.npy").unlink()
    assert "data-grid=" not in page_of(out)
