"""Each format, damaged in each way: with its manifest, without one, and with one made to match."""

import json
import random
import shutil
import tarfile

import pytest

from shardsmith.cli.main import main
from tests.support.plain_tfrecord import example, framed, labelled
from tests.support.validation import CASES, Records, checked, edit_json, flip, rewrite_manifest

RECORDIO = ("face", "insightface")
TFRECORD = ("imagenet", "segmentation", "gzip")
PACKED = (*RECORDIO, *TFRECORD, "webdataset", "array", "pickle")
EVERY = (*PACKED, "folder", "indices", "sweep")


class Victim:
    """A copy of a dataset. Each method damages it, and returns the file that must be named."""

    def __init__(self, workshop, kind, tmp_path):
        case = CASES[kind]
        self.kind, self.folder = kind, workshop.copy(kind, tmp_path)
        self.source, self.index = workshop.source_of(case.command), self.folder / case.index
        self.shard, self.other = (min(self.folder.glob(n)) for n in (case.shard, case.other))

    def flipped_payload(self):
        offsets = {"indices": self.shard.read_bytes().find(b"[\n    [") + 7, "webdataset": 1300}
        offsets |= {"sweep": offsets["indices"], "folder": -20, "gzip": 100}
        flip(self.shard, offsets.get(self.kind, 200 if self.kind in TFRECORD else 800))
        return self.shard

    def flipped_header(self):
        flip(self.shard, {"gzip": 1, "indices": 0, "sweep": 0, "folder": 0}.get(self.kind, 5))
        return self.shard

    def flipped_id(self):
        flip(self.shard, 16, 0x40)
        return self.shard

    def flipped_index(self):
        flip(self.index, 14 if self.kind == "array" else -2)
        return self.index

    def cut_inside_a_record(self):
        self.shard.write_bytes(self.shard.read_bytes()[: self.shard.stat().st_size // 2 + 1])
        return self.shard

    def cut_at_a_record(self):
        if self.kind in ("segmentation", "gzip"):
            records = Records(self.shard, self.kind)
            records.items.pop()
            records.save()
            return self.shard
        if self.kind == "webdataset":
            with tarfile.open(self.shard) as archive:
                end = archive.getmembers()[4].offset
        elif self.kind in ("array", "pickle"):
            end = -3 * 24 * 24 if self.kind == "array" else -4 * 3072
        else:
            end = int(self.index.read_text().splitlines()[3].split()[self.kind in RECORDIO])
        self.shard.write_bytes(self.shard.read_bytes()[:end])
        return self.shard

    def missing_file(self):
        self.shard.unlink()
        return self.shard

    def extra_file(self):
        return shutil.copy(self.shard, self.shard.with_name(f"extra-{self.shard.name}"))

    def swapped_files(self):
        one, other = self.shard.read_bytes(), self.other.read_bytes()
        self.shard.write_bytes(other)
        self.other.write_bytes(one)
        return self.shard

    def wrong_count_in_the_manifest(self):
        def change(manifest):
            entry = next(f for f in manifest["files"] if self.folder / f["path"] == self.shard)
            entry["records"] += 1

        edit_json(self.folder / "manifest.json", change)
        return self.shard

    def wrong_label_count(self):
        def change(manifest):
            manifest["label_counts"][0]["counts"][0] += 1

        edit_json(self.folder / "manifest.json", change)
        return self.folder / "manifest.json"

    def wrong_count_beside_the_records(self):
        if self.kind in RECORDIO:
            flip(self.shard, int(self.index.read_text().split()[-1]) + 34, 0x10)
            return self.shard
        if self.kind in ("segmentation", "gzip"):
            edit_json(self.folder / "meta.json", lambda meta: meta["num_examples"].update(val=7))
            return self.folder / "meta.json"
        if self.kind == "array":
            shutil.copy(self.folder / "val_labels.npy", self.index)
        else:
            self.index.write_text("".join(self.index.read_text().splitlines(keepends=True)[:-1]))
        return self.index

    def record_copied_into_another_split(self):
        if self.kind == "folder":
            return shutil.copy(self.shard, self.other)
        if self.kind in ("indices", "sweep"):
            edit_json(self.shard, lambda each: each["val"].append(each["clients"][0][0]))
            return self.shard
        target = Records(self.other, self.kind)
        target.items[0] = Records(self.shard, self.kind).items[0]
        target.save()
        return self.other

    def changed_label(self):
        """Two records trade labels, so that every count still holds."""
        if self.kind == "folder":
            return self.shard.rename(self.shard.parents[1] / "class1" / self.shard.name)
        records = Records(self.shard, self.kind)
        first = records.items[0]
        n, second = next(pair for pair in enumerate(records.items) if pair[1][0] != first[0])
        records.items[0], records.items[n] = (second[0], first[1]), (first[0], second[1])
        records.save()
        return self.index if self.kind == "array" else self.shard


LABELLED = (*RECORDIO, "imagenet", "webdataset", "array", "pickle", "folder")
INDEXED = (*RECORDIO, "imagenet", "array")
# The formats that each damage applies to, and those in which it shows even without a manifest.
DAMAGE = {
    "flipped_payload": (EVERY, (*TFRECORD, "indices", "sweep")),
    "flipped_header": (EVERY, EVERY),
    "flipped_id": (RECORDIO, RECORDIO),
    "flipped_index": ((*INDEXED, "sweep"), (*INDEXED, "sweep")),
    "cut_inside_a_record": (EVERY, EVERY),
    "cut_at_a_record": (PACKED, PACKED),
    "missing_file": (EVERY, (*TFRECORD, "sweep")),
    "extra_file": (EVERY, ()),
    "swapped_files": (EVERY, (*RECORDIO, "imagenet", "array", "indices", "sweep")),
    "wrong_count_in_the_manifest": ((*PACKED, "folder"), ()),
    "wrong_label_count": ((*LABELLED, "indices"), ()),
    "wrong_count_beside_the_records": ((*INDEXED, "segmentation", "gzip", "sweep"),) * 2,
    "record_copied_into_another_split": (EVERY, ("indices", "sweep")),
    "changed_label": (LABELLED, ("insightface",)),
}
WITH, WITHOUT = ([(k, how) for how, kinds in DAMAGE.items() for k in kinds[n]] for n in (0, 1))


def assert_named(victim, file, validation):
    name = file.relative_to(victim.folder).as_posix()
    assert any(name in str(each) for each in validation.errors), validation.errors


@pytest.mark.parametrize(("kind", "how"), WITH)
def test_damage_fails_naming_the_file(workshop, tmp_path, capsys, kind, how):
    victim = Victim(workshop, kind, tmp_path)
    name = getattr(victim, how)().relative_to(victim.folder).as_posix()
    capsys.readouterr()
    assert main(["validate", str(victim.folder), "--workers=1"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert any(line.startswith("  error") and name in line for line in lines)


@pytest.mark.parametrize(("kind", "how"), WITHOUT)
def test_damage_shows_without_a_manifest(workshop, tmp_path, kind, how):
    victim = Victim(workshop, kind, tmp_path)
    file = getattr(victim, how)()
    (victim.folder / "manifest.json").unlink()
    assert_named(victim, file, checked(victim.folder))


@pytest.mark.parametrize(("kind", "how"), WITH)
def test_a_rewritten_manifest_does_not_get_past_the_source(workshop, tmp_path, kind, how):
    victim = Victim(workshop, kind, tmp_path)
    file = getattr(victim, how)()
    rewrite_manifest(victim.folder)
    validation = checked(victim.folder, source=victim.source)
    assert not validation.ok
    if how != "missing_file":  # whose name nothing may hold any more
        assert_named(victim, file, validation)


@pytest.mark.parametrize("kind", [k for k in LABELLED if k not in ("insightface", "folder")])
def test_traded_labels_show_only_against_the_source(workshop, tmp_path, kind):
    victim = Victim(workshop, kind, tmp_path)
    victim.changed_label()
    rewrite_manifest(victim.folder)
    assert checked(victim.folder).ok
    errors = checked(victim.folder, source=victim.source).errors
    assert [("has the label" in each.message, each.check) for each in errors] == [
        (True, "source")
    ] * 2


def test_any_flipped_tfrecord_byte_shows_without_a_manifest(tmp_path):
    shard, record = tmp_path / "val.tfrecord", framed(example(labelled("p", 1)))
    shard.write_bytes(record)
    assert checked(shard).datasets[0].records == {"train": 1}  # as split reads one file
    for offset in range(len(record)):
        shard.write_bytes(record)
        flip(shard, offset, 1 << offset % 8)
        assert [each.file for each in checked(shard).errors] == ["val.tfrecord"]


@pytest.mark.parametrize("kind", EVERY)
def test_random_damage_gives_findings_and_never_a_traceback(workshop, tmp_path, kind):
    victim, dice = Victim(workshop, kind, tmp_path), random.Random(kind)
    manifest = victim.folder / "manifest.json"
    sound = manifest.read_bytes()
    names = [file["path"] for file in json.loads(sound)["files"] if file["bytes"]]
    for path in (victim.folder / name for name in dice.choices(names[-7:], k=6)):
        before = path.read_bytes()
        flip(path, dice.randrange(min(len(before), 160)), dice.randrange(1, 256))
        assert not checked(victim.folder, deep=True, source=victim.source).ok
        path.write_bytes(before)


@pytest.mark.parametrize("value", [None, "x", -1, [], [None], 2**70])
def test_a_manifest_with_odd_values_gives_no_traceback(workshop, tmp_path, value):
    victim = Victim(workshop, "array", tmp_path)
    path = victim.folder / "manifest.json"
    sound = path.read_text()
    for change in (
        lambda m: m.update(format=value),
        lambda m: m.update(pipeline=value),
        lambda m: m["files"][0].update(records=value),
        lambda m: m["files"][0].update(split=value, client=value),
        lambda m: m["files"][0].update(path=value),
        lambda m: m["files"][0].update(path=f"{value}" * 300),  # too long for a file name
        lambda m: m["label_counts"][0].update(labels=value),
        lambda m: m["parameters"].update(size=value or "y"),
    ):
        path.write_text(sound)
        edit_json(path, change)
        assert not checked(victim.folder, source=victim.source).ok


@pytest.mark.parametrize("label", [None, "x", -1, 1.5, [], 2**70])
def test_classes_with_odd_values_are_named(workshop, tmp_path, label):
    folder = workshop.copy("array", tmp_path)
    edit_json(folder / "classes.json", lambda classes: classes[0].update(label=label))
    rewrite_manifest(folder)
    assert "classes.json" in [each.file for each in checked(folder).errors]
