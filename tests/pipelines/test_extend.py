"""A new version keeps faith with an earlier one."""

import random
import shutil
from collections import Counter

import numpy as np
import pytest

from shardsmith.checks.diff import diff, pin
from shardsmith.cli.main import main
from shardsmith.core.errors import DataError, UsageError
from shardsmith.pipelines.split import split
from shardsmith.pipelines.sweep import sweep
from shardsmith.policy.partitioners import PARTITIONERS
from shardsmith.readers import open_dataset
from tests.support.files import json_of, put, tar_of
from tests.support.growing import (
    BASE,
    Photos,
    image,
    places,
    records,
    require_sound,
)
from tests.support.image_bytes import saved
from tests.support.trees import CLASSES, hub_table, listed, put_table, tree
from tests.support.written import greys

SCHEMES = {
    **{name: {} for name in PARTITIONERS},
    "pathological": {"classes_per_client": 2},
    "extended-dirichlet": {"classes_per_client": 2},
    "distribution": {"matrix": "matrix.csv"},
    "natural": {"by": "site"},
    "continuous": {"by": "site", "strictness": 0.9},
}


@pytest.fixture
def photos(tmp_path):
    return Photos(tmp_path / "photos")


@pytest.mark.parametrize(("seed", "scheme"), list(enumerate(SCHEMES)))
def test_no_history_moves_an_old_sample_or_parts_a_group(photos, tmp_path, seed, scheme):
    rng, classes = random.Random(seed), ["ant", "cat", "eel"]
    options = {**BASE, "partition": scheme, **SCHEMES[scheme], "seed": seed, "group_by": "patient"}
    options |= {"client_test": 0.2 * (seed % 2), "max_per_file": 7, "size": 4 * (seed % 3) or None}
    if "matrix" in options:
        options["matrix"] = put(tmp_path / "matrix.csv", "0.5,0.2,0\n0.5,0.3,0.5\n0,0.5,0.5\n")
    old = tmp_path / "v0"
    split(photos.root, old, metadata=photos.metadata(), **options)
    for step in range(3):
        classes += ["bee"] * (step == 1 and "matrix" not in options)
        photos.change(rng, step, classes)
        new, before = tmp_path / f"v{step + 1}", places(old)
        split(photos.root, new, metadata=photos.metadata(), extend=old, **options)
        after = places(new)
        assert sorted(number for number, *_ in records(new)) == sorted(photos.files.values())
        assert all(before[number] == after[number] for number in before.keys() & after.keys())
        sides = {(n // 3, name, client is None) for n, (name, client) in after.items()}
        assert len(sides) == len({number // 3 for number in after})
        label_of = {each["source"]: each["label"] for each in json_of(new / "classes.json")}
        assert label_of == {name: classes.index(name) for name in label_of}
        for number, label, *_ in records(new):
            assert photos.name_of(number).startswith(classes[label])
        old = new
    require_sound(old, photos.root)


def test_new_samples_fill_the_holdouts_and_keep_the_clients_shares(tmp_path):
    photos, v1, v2 = Photos(tmp_path / "photos", each=40), tmp_path / "v1", tmp_path / "v2"
    options = {**BASE, "partition": "dirichlet", "alpha": 0.5}
    split(photos.root, v1, **options)
    for name in ("ant", "cat", "eel"):
        photos.add(name, 40)
    split(photos.root, v2, extend=v1, **options)
    before, after = (Counter(each[1:] for each in records(out)) for out in (v1, v2))
    assert after == {cell: 2 * count for cell, count in before.items()}


def test_samples_that_come_one_by_one_reach_the_holdouts(tmp_path):
    photos, out = Photos(tmp_path / "photos", each=4), tmp_path / "out"
    options = {"format": "webdataset", "val": 0.25, "workers": 1}
    split(photos.root, out, **options)
    for _ in range(8):
        photos.add("cat")
        split(photos.root, out, extend=out, **options)
    assert Counter(label for _, label in greys(out, "val")) == {0: 1, 1: 3, 2: 1}


def test_a_copy_joins_its_image_and_old_copies_keep_their_own_clients(photos, tmp_path):
    v1, v2, options = tmp_path / "v1", tmp_path / "v2", {**BASE, "client_test": 0.2}
    for copy in range(6):
        photos.put(f"ant/twin {copy}.png", 0)
    split(photos.root, v1, **options)
    for number in range(60):
        photos.put(f"{photos.name_of(number)[:3]}/0 copy {number}.png", number)
    split(photos.root, v2, extend=v1, **options)
    sides = [{(n, name, not client) for n, _, name, client in records(out)} for out in (v1, v2)]
    assert sides[0] == sides[1]
    assert {kind: n for kind, n in diff(v1, v2).counts.items() if n} == {"added": 60}


def test_a_file_that_is_overwritten_by_a_held_out_image_is_its_copy(photos, tmp_path):
    source, v1, v2 = photos.root.parent / "source", tmp_path / "v1", tmp_path / "v2"
    options = {"format": "webdataset", "val": 0.1, "workers": 1}
    shutil.copytree(photos.root, source / "train")
    put(source / "test/ant/own.png", image(100))
    split(source, v1, **options)
    (first, _), (second, _), *rest = greys(v1, "train")
    drawn = greys(v1, "val")[0][0]
    put(source / "train" / photos.name_of(first), image(drawn))
    put(source / "train" / photos.name_of(second), image(100))
    split(source, v2, extend=v1, **options)
    assert greys(v2, "train") == rest
    assert [number for number, _ in greys(v2, "val")].count(drawn) == 2


def put_patients(path, greys, patients):
    return put_table(path, hub_table(greys, label=[0] * len(greys), patient=patients))


def test_a_new_record_does_not_inherit_the_place_of_its_number(tmp_path):
    source, v1, v2 = tmp_path / "table.parquet", tmp_path / "v1", tmp_path / "v2"
    options = {"format": "webdataset", "partition": "natural", "by": "patient", "workers": 1}
    split(put_patients(source, range(6), [*"aaabbb"]), v1, **options)
    put_patients(source, [1, 2, 3, 5, 7], [*"aabba"])  # 7 has the number of 4, which is gone
    split(source, v2, extend=v1, **options)
    assert places(v2)[7] == places(v1)[0]
    assert {kind: n for kind, n in diff(v1, v2).counts.items() if n} == {"added": 1, "removed": 2}


def test_a_new_image_under_an_old_name_follows_its_group(tmp_path):
    source, v1, v2 = tmp_path / "table.parquet", tmp_path / "v1", tmp_path / "v2"
    options = {"format": "webdataset", "test": 0.5, "group_by": "patient", "workers": 1}
    split(put_patients(source, range(6), [*"aaabbb"]), v1, **options)
    split(put_patients(source, [0, 1, 2, 3, 4, 6], [*"aaabba"]), v2, extend=v1, **options)
    assert places(v2)[6] == places(v1)[0] != places(v1)[5]


def test_records_that_are_known_by_number_alone_may_grow_but_not_shift(tmp_path):
    source, v1, v2 = tmp_path / "table.parquet", tmp_path / "v1", tmp_path / "v2"
    options = {"format": "array", "standalone": False, "test": 0.25, "workers": 1}
    split(put_table(source, hub_table(range(1, 23))), v1, **options)
    split(put_table(source, hub_table(range(1, 24))), v2, extend=v1, **options)
    assert places(v1).items() < places(v2).items()
    with pytest.raises(DataError, match="record 7 has another class now, so they may have shifted"):
        split(put_table(source, hub_table(range(23))), v2, extend=v1, **options)


def test_the_test_split_of_test_values_takes_those_values_and_no_copy(photos, tmp_path):
    v1, v2 = tmp_path / "v1", tmp_path / "v2"
    options = {"format": "webdataset", "by": "site", "test_values": "far", "workers": 1}
    options |= {"levels": "label/site"}
    for name, number in list(photos.files.items()):
        photos.move(name, name.replace("/", "/far/" if number % 5 == 4 else "/near/"))
    photos.put("ant/near/copy of a tested one.png", 4)
    split(photos.root, v1, **options)
    photos.put("ant/far/copy of a trained one.png", 0)
    photos.put("ant/far/new.png", 104)
    photos.put("ant/near/copy of the new one.png", 104)
    split(photos.root, v2, extend=v1, **options)
    assert sorted(records(v2)) == sorted([*records(v1), (104, 0, "test", None)])
    dropped = [each["item"] for each in json_of(v2 / "manifest.json")["dropped"]]
    assert dropped == sorted(name for name in photos.files if "copy" in name)
    require_sound(v2, photos.root)


def test_a_new_class_gets_clients_where_by_is_for_test_values(photos, tmp_path):
    v1, v2 = tmp_path / "v1", tmp_path / "v2"
    options = {"format": "webdataset", "clients": 2, "by": "site", "test_values": "4", "workers": 1}
    split(photos.root, v1, metadata=photos.metadata(), **options)
    photos.add("bee", 10)
    split(photos.root, v2, metadata=photos.metadata(), extend=v1, **options)
    assert {n: name for n, (name, _) in places(v2).items()} == {
        n: "test" if n % 5 == 4 else "train" for n in range(70)
    }


def test_what_left_the_sources_own_test_split_is_not_trained_on(photos, tmp_path):
    source, v1, v2 = tmp_path / "source", tmp_path / "v1", tmp_path / "v2"
    shutil.copytree(photos.root, source / "train")
    for number, name in enumerate(("ant", "ant", "cat", "eel"), 100):
        put(source / f"test/{name}/{number}.png", image(number))
    split(source, v1, format="webdataset", workers=1)
    (source / "test/ant/100.png").rename(source / "train/ant/moved.png")
    put(source / "train/cat/copy.png", image(102))
    split(source, v2, format="webdataset", extend=v1, workers=1)
    assert sorted(number for number, _ in greys(v2, "train")) == list(range(60))
    dropped = [each["item"] for each in json_of(v2 / "manifest.json")["dropped"]]
    assert dropped == ["train/ant/moved.png", "train/cat/copy.png"]
    require_sound(v2, source)


def test_what_left_the_sources_own_test_split_stays_out_in_later_versions(photos, tmp_path):
    source, out = tmp_path / "source", tmp_path / "out"
    shutil.copytree(photos.root, source / "train")
    for number, name in enumerate(("ant", "ant", "cat", "eel"), 100):
        put(source / f"test/{name}/{number}.png", image(number))
    split(source, out, format="webdataset", workers=1)
    (source / "test/ant/100.png").rename(source / "train/ant/moved.png")
    for _ in range(3):
        split(source, out, format="webdataset", extend=out, workers=1)
        assert sorted(number for number, _ in greys(out, "train")) == list(range(60))


@pytest.mark.parametrize("cause", ["deleted", "excluded", "damaged"])
def test_a_sample_that_missed_some_versions_returns_to_its_place(photos, tmp_path, cause):
    out, options = tmp_path / "out", {**BASE, "client_test": 0.2, "on_error": "skip"}
    split(photos.root, out, **options)
    before = places(out)
    away = {photos.name_of(number): number for number in range(0, 60, 3)}
    if cause == "excluded":
        missing = {"exclude": put(tmp_path / "exclude.txt", "\n".join(away))}
    else:
        missing = {}
        for name in away:
            photos.remove(name)
            if cause == "damaged":
                put(photos.root / name, b"half a download")
    for folder in ("ant", "cat"):
        photos.add(folder, 10)
        split(photos.root, out, extend=out, **options, **missing)
        assert not places(out).keys() & set(away.values())
    pin(out, tmp_path / "pin.json")
    assert not [name for name in away if name in (tmp_path / "pin.json").read_text()]
    for name, number in away.items():
        photos.put(name, number)
    split(photos.root, out, extend=tmp_path / "pin.json", **options)
    assert before.items() <= places(out).items()
    require_sound(out, photos.root)


def test_packing_afresh_forgets_no_absent_sample(photos, tmp_path):
    source, out, packed = tmp_path / "source", tmp_path / "out", tmp_path / "packed"
    options = {"format": "webdataset", "val": 0.2, "clients": 3, "workers": 1}
    shutil.copytree(photos.root, source / "train")
    for number in (100, 101):
        put(source / f"test/ant/{number}.png", image(number))
    split(source, out, **options)
    before = places(out)
    (source / "test/ant/100.png").rename(source / "train/ant/moved.png")
    for number in range(0, 60, 3):
        (source / "train" / photos.name_of(number)).unlink()
    split(source, out, extend=out, **options)
    split(source, packed, from_partition=out / "partition.json", format="webdataset", workers=1)
    require_sound(packed, source)
    shutil.copytree(photos.root, source / "train", dirs_exist_ok=True)
    split(source, packed, extend=packed, **options)
    assert places(packed) == {number: place for number, place in before.items() if number != 100}


def test_a_copy_takes_the_place_of_a_dropped_sample_that_is_known_by_name(photos, tmp_path):
    v1, v2, options = tmp_path / "v1", tmp_path / "v2", {**BASE, "format": "array"}
    split(photos.root, v1, standalone=False, **options)
    for name, number in list(photos.files.items()):
        photos.put(name.replace("/", "/0 copy of "), number)
    split(photos.root, v2, extend=v1, duplicates="drop", **options)
    assert places(v2) == places(v1)


def test_images_that_are_stored_as_png_are_known_by_their_own_content(tmp_path):
    source, v1, v2 = tmp_path / "source", tmp_path / "v1", tmp_path / "v2"
    for number in range(40):
        gif = saved(np.full((8, 8, 3), (number, 0, 0), np.uint8), "GIF")
        put(source / f"{number % 2}/{number}.gif", gif)
    split(source, v1, **BASE)
    for path in list(source.glob("0/*")):
        path.rename(path.with_name(f"renamed {path.name}"))
    split(source, v2, extend=v1, **BASE)
    assert places(v2) == places(v1)
    assert not any(diff(v1, v2).counts.values())


def test_gifs_in_a_tar_are_known_by_their_own_content(tmp_path):
    v1, v2, members = tmp_path / "v1", tmp_path / "v2", {}
    for number in range(40):
        members[f"{number}.gif"] = saved(np.full((8, 8, 3), (number, 0, 0), np.uint8), "GIF")
        members[f"{number}.cls"] = b"%d" % (number % 2)
    source = put(tmp_path / "train.tar", tar_of(members.items()))
    split(source, v1, **BASE)
    split(source, v2, extend=v1, **BASE)
    assert places(v2) == places(v1)
    assert not any(diff(v1, v2).counts.values())


def test_a_new_value_is_a_new_client_and_an_old_one_stays(photos, tmp_path):
    v1, v2 = tmp_path / "v1", tmp_path / "v2"
    options = {"format": "webdataset", "partition": "natural", "by": "patient", "workers": 1}
    photos.remove(photos.name_of(59))
    for number in range(3):
        photos.remove(photos.name_of(number))
    split(photos.root, v1, metadata=photos.metadata(), **options)
    photos.put("ant/early.png", 0)
    photos.put("eel/late.png", 59)
    split(photos.root, v2, metadata=photos.metadata(), extend=v1, **options)
    assert places(v2) == {**places(v1), 0: ("train", "client_0019"), 59: places(v1)[58]}
    require_sound(v2, photos.root)


@pytest.mark.parametrize(
    "scheme",
    [{"sizes": "10,10"}, {"partition": "pathological", "classes_per_client": 1, "clients": 2}],
)
def test_what_a_scheme_left_unused_stays_so(photos, tmp_path, scheme):
    split(photos.root, tmp_path / "v1", format="webdataset", workers=1, **scheme)
    options = {"format": "webdataset", "extend": tmp_path / "v1", "workers": 1}
    split(photos.root, tmp_path / "v2", **options, **scheme)
    assert records(tmp_path / "v2") == records(tmp_path / "v1")


def test_a_relabelled_sample_that_breaks_by_class_is_a_warning(photos, tmp_path):
    v1, v2 = tmp_path / "v1", tmp_path / "v2"
    options = {"format": "webdataset", "partition": "by-class", "clients": 3, "workers": 1}
    split(photos.root, v1, **options)
    photos.move(photos.name_of(0), "cat/was an ant.png")
    split(photos.root, v2, extend=v1, **options)
    assert places(v2) == places(v1)
    assert [each.check for each in require_sound(v2, photos.root)] == ["identities"]


@pytest.mark.parametrize("kind", ["folder", "indices", "parquet"])
def test_labels_outlast_a_new_and_a_lost_class_also_from_the_partition(photos, tmp_path, kind):
    v1, v2, again = tmp_path / "v1", tmp_path / "v2", tmp_path / "again"
    split(photos.root, v1, **BASE | {"format": kind})
    shutil.rmtree(photos.root / "ant")
    photos.add("bee", 20)
    split(photos.root, v2, extend=v1, **BASE | {"format": kind})
    classes = [each["source"] for each in json_of(v2 / "classes.json")]
    assert classes == ["ant", "cat", "eel", "bee"]
    assert diff(v1, v2).classes == {"ant": (20, 0), "bee": (0, 20)}
    require_sound(v2, photos.root)
    split(photos.root, again, format="webdataset", from_partition=v2 / "partition.json", workers=1)
    assert {(number // 20, label) for number, label, *_ in records(again)} == {
        (1, 1),
        (2, 2),
        (3, 3),
    }
    assert not any(diff(v2, again).counts.values())


def test_a_table_keeps_the_labels_of_its_named_classes(tmp_path):
    source, v1, v2 = tmp_path / "table.parquet", tmp_path / "v1", tmp_path / "v2"
    put_table(source, hub_table(range(16), ("ant", "cat")))
    split(source, v1, **BASE)
    put_table(source, hub_table(range(23, -1, -1), label=[1] * 8 + [2] * 8 + [0] * 8))
    split(source, v2, extend=v1, **BASE)
    assert set(records(v1)) < set(records(v2))
    assert {(number // 8, label) for number, label, *_ in records(v2)} == {(0, 0), (1, 1), (2, 2)}
    require_sound(v2, source)


@pytest.mark.parametrize(("then", "now"), [(None, CLASSES), (CLASSES, None)])
def test_labels_stay_when_the_classes_gain_or_lose_their_names(tmp_path, then, now):
    source, v1, v2 = tmp_path / "table.parquet", tmp_path / "v1", tmp_path / "v2"
    split(put_table(source, hub_table(names=then)), v1, **BASE)
    split(put_table(source, hub_table(names=now)), v2, extend=v1, **BASE)
    assert records(v2) == records(v1)
    assert [each["name"] for each in json_of(v2 / "classes.json")] == list(CLASSES)
    assert not any(diff(v1, v2).counts.values())
    require_sound(v2, source)


def test_a_source_with_none_of_the_old_classes_is_refused(tmp_path):
    split(tree(tmp_path / "photos"), tmp_path / "v1", **BASE)
    with pytest.raises(DataError, match="has ant, bee, cat, so every label would change"):
        split(listed(tmp_path / "photos"), tmp_path / "v2", extend=tmp_path / "v1", **BASE)


def test_the_partition_keeps_its_labels_under_the_same_class_selection(photos, tmp_path):
    v1, v2, again = tmp_path / "v1", tmp_path / "v2", tmp_path / "again"
    split(photos.root, v1, classes="eel,cat", **BASE)
    split(photos.root, v2, classes="ant,cat,eel", extend=v1, **BASE)
    options = {"format": "webdataset", "from_partition": v2 / "partition.json", "workers": 1}
    split(photos.root, again, classes="ant,cat,eel", **options)
    assert {(n // 20, label) for n, label, *_ in records(again)} == {(2, 0), (1, 1), (0, 2)}
    require_sound(again, photos.root)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"clients": 4}, "with clients 3, but it is 4 now"),
        ({"clients": None}, "with clients 3, but it is unset now"),
        ({"val": 0.2}, "with val 0.1, but it is 0.2 now"),
        ({"partition": "shard"}, "with partition iid, but it is shard now"),
        ({"rotate": "0,90"}, "with rotate unset, but it is 0, 90 now"),
        ({"classes": "ant,cat"}, "leaves out eel"),
        ({"label_noise": 0.1}, "extend and label_noise cannot"),
        ({"long_tail": 10}, "extend and long_tail cannot"),
        ({"duplicates": "drop", "near_duplicates": True}, "extend and near_duplicates cannot"),
        ({"per_class": 5}, "extend and per_class cannot"),
    ],
)
def test_what_contradicts_the_old_version_is_refused(photos, tmp_path, change, message):
    split(photos.root, tmp_path / "v1", **BASE)
    with pytest.raises((DataError, UsageError), match=message):
        split(photos.root, tmp_path / "v2", extend=tmp_path / "v1", **BASE | change)
    assert not (tmp_path / "v2").exists()


def test_other_data_under_the_same_names_is_refused(photos, tmp_path):
    split(photos.root, tmp_path / "v1", **BASE)
    for name, number in list(photos.files.items()):
        photos.put(name, number, revision=9)
    with pytest.raises(DataError, match="v1: is of another dataset"):
        split(photos.root, tmp_path / "v2", extend=tmp_path / "v1", **BASE)
    with pytest.raises(UsageError, match="extend leaves nothing to sweep over"):
        sweep(photos.root, tmp_path / "v2", clients=3, extend=tmp_path / "v1")


@pytest.mark.parametrize("size", [[], ["--size", "4"]])
def test_a_replacing_build_says_what_it_moved_into_training(photos, tmp_path, capsys, size):
    out = tmp_path / "out"
    command = ["split", str(photos.root), str(out), "--format=webdataset", "--test=0.2", *size]
    assert main([*command, "--workers=1"]) == 0
    held = {number for number, _ in greys(out, "test")}
    for number in held:
        photos.move(name := photos.name_of(number), f"{name}.renamed.png")
    assert main([*command, "--workers=1", "--extend", str(out)]) == 0
    assert "into training" not in capsys.readouterr().err
    assert main([*command, "--workers=1", "--holdout-seed=1"]) == 0
    moved = held & {number for number, _ in greys(out, "train")}
    said = capsys.readouterr().err
    assert f"{len(moved)} of its 12 held-out samples moved into training" in said
    assert "--extend" in said


@pytest.mark.parametrize(
    "options",
    [
        {"rotate": "0,90", "size": 4, "format": "tfrecord", "max_bytes": 600},
        {"pool_splits": True, "size": 4, "format": "huggingface", "max_per_file": 4},
        {"on_error": "skip", "size": 4, "max_per_file": 4, "workers": 2},
        {"format": "recordio", "layout": "insightface", "duplicates": "drop"},
        {"format": "pfllib", "val": 0, "test": 0, "client_test": 0.25},
        {"test": 0, "by": "site", "test_values": "4", "classes": "eel,cat"},
        {"partition": "dirichlet", "target_skew": 0.3},
    ],
)
def test_it_goes_with_other_flags_and_the_reader_follows(photos, tmp_path, options):
    v1, v2, options = tmp_path / "v1", tmp_path / "v2", BASE | options
    split(photos.root, v1, metadata=photos.metadata(), **options)
    photos.change(random.Random(0), 0, ["cat", "eel"])
    if "on_error" in options:
        put(photos.root / "cat/broken.png", image(250)[:-30])
    split(photos.root, v2, metadata=photos.metadata(), extend=v1, **options)
    found = diff(v1, v2)
    assert found.added
    assert not found.moved_split + found.moved_client
    require_sound(v2, photos.root)
    counts = json_of(v2 / "manifest.json")["label_counts"][0]
    read = Counter(open_dataset(v2, client=0).labels.tolist())
    assert read == dict(zip(counts["labels"], counts["counts"], strict=True))


def test_a_client_whose_images_are_all_deleted_keeps_its_number(photos, tmp_path):
    v1, v2 = tmp_path / "v1", tmp_path / "v2"
    split(photos.root, v1, **BASE)
    for number, _ in greys(v1 / "client_0001"):
        photos.remove(photos.name_of(number))
    split(photos.root, v2, extend=v1, **BASE)
    assert set(records(v2)) == {each for each in records(v1) if each[3] != "client_0001"}
    assert len(open_dataset(v2, client=2)) == len(greys(v1 / "client_0002"))
    require_sound(v2, photos.root)
