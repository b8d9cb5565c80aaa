import json

import pytest

from shardsmith.core.errors import DataError
from shardsmith.formats import manifest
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
        ({"pipeline": None}, "'pipeline' is missing or wrong"),
        ({"files": [{**FILE, "bytes": "9"}]}, "'bytes' is missing or wrong"),
        ({"files": [{**FILE, "records": -1}]}, "a count of c/é.rec"),
        ({"label_counts": [{"split": "a", "labels": ["0"], "counts": [1]}]}, "label_counts"),
        ({"label_counts": [{"split": "a", "labels": [0], "counts": []}]}, "label_counts"),
        *(
            ({"files": [{**FILE, "path": path}]}, "outside the dataset")
            for path in ("/a", "a/../../b", "", ".", "a\0", "\ud800")
        ),
    ],
)
def test_damage(changes, message):
    with pytest.raises(DataError, match=message):
        parsed(**changes)


def test_a_folder_without_one(tmp_path):
    with pytest.raises(DataError, match=r"manifest\.json: cannot be read"):
        manifest.read_manifest(tmp_path)
