import json

import pytest

from shardsmith.core.errors import DataError
from shardsmith.sidecars import manifest
from tests.support.manifests import CLASSES, FILE, MANIFEST


def parsed(**changes):
    return manifest.parse_manifest(json.dumps({**MANIFEST, **changes}).encode())


def test_round_trip_as_utf_8_in_a_fixed_order():
    text = b"".join(manifest.manifest_text(parsed(added_later=1))).decode()
    assert list(json.loads(text).items()) == list(MANIFEST.items())
    classes = manifest.parse_classes(json.dumps(CLASSES).encode())
    assert json.loads(b"".join(manifest.classes_text(classes))) == CLASSES


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2}, "format_version 2.*Upgrade"),
        ({"format_version": True}, "no format_version"),
        ({"pipeline": None}, "pipeline is null, but should be a valid string"),
        (
            {"files": [{**FILE, "bytes": "9"}]},
            r'files\[0\].bytes is "9", but should be a valid integer',
        ),
        ({"files": [{**FILE, "records": -1}]}, r"files\[0\].records is -1"),
        ({"encoding": {"image_key": 7}}, "image_key is 7, but should be a valid string"),
        ({"encoding": {"mean": []}}, r"mean is \[\], but"),
        ({"files": "a"}, 'files is "a", but should be a list'),
        ({"files": [1]}, "is 1, but should be an object"),
        (
            {"label_counts": [{"split": "a", "client": 0, "labels": ["0"], "counts": [1]}]},
            r"labels\[0\]",
        ),
        (
            {"label_counts": [{"split": "a", "client": 0, "labels": [0], "counts": []}]},
            "lacks a count",
        ),
        *(
            ({"files": [{**FILE, "path": path}]}, "outside the dataset")
            for path in ("/a", "a/../../b", "", ".", "a\0", "\ud800")
        ),
    ],
)
def test_damage(changes, message):
    with pytest.raises(DataError, match=message):
        parsed(**changes)


def test_dropped_samples_come_last_and_only_if_there_are_any():
    dropped = [{"item": "cat/1.jpg", "reason": "a duplicate"}]
    assert b"dropped" not in b"".join(manifest.manifest_text(parsed(dropped=[])))
    text = b"".join(manifest.manifest_text(parsed(dropped=dropped)))
    assert list(json.loads(text).items())[-1] == ("dropped", dropped)


def test_a_folder_without_one(tmp_path):
    with pytest.raises(DataError, match=r"manifest\.json: cannot be read"):
        manifest.read_manifest(tmp_path)


@pytest.fixture
def written(tmp_path):
    """The path and text of a manifest whose file names are not UTF-8."""
    files = [{**FILE, "path": f"c/{n}, \udcff]"} for n in range(3)]
    text = b"".join(manifest.manifest_text(parsed(files=files)))
    (tmp_path / "manifest.json").write_bytes(text)
    return tmp_path / "manifest.json", text


def test_it_is_read_however_it_was_saved_again(written):
    path, text = written
    for saved in (
        text,
        text.replace(b"\n", b"\r\n"),
        json.dumps(json.loads(text), indent=2).encode(),
    ):
        path.write_bytes(saved)
        assert b"".join(manifest.manifest_text(manifest.read_manifest(path.parent))) == text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"},\n    {", b"}\n    {", "is not JSON"),
        (b"}\n  ]", b"},\n  ]", "is not JSON"),
        (b'"c/1', b'"../1', "outside the dataset"),
        (b'"path"', b'"name"', "path is missing"),
        (b'"format_version": 1', b'"format_version": 2', "Upgrade"),
    ],
)
def test_damage_to_the_text(written, old, new, message):
    path, text = written
    path.write_bytes(text.replace(old, new, 1))
    with pytest.raises(DataError, match=message):
        manifest.read_manifest(path.parent)
