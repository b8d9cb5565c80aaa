"""Which paths become deps of a variant's scan, and which make it run every time."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import xxhash
from ruamel.yaml import YAML

from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.parallel import Pool
from shardsmith.repository.declare import declare as declare_variants
from shardsmith.repository.tasks import declare_again, declare_inputs
from shardsmith.repository.variants import all_variants
from stages import declared, scan
from tests.support.files import json_of, put
from tests.support.repository import Repository

FIXED = ("data/work/declared.txt", "stages/scan.py")


@pytest.fixture
def here(tmp_path, monkeypatch):
    repository = Repository(tmp_path / "repository")
    put(repository / ".dvc/config", "[core]\nno_scm = true\n")
    monkeypatch.chdir(repository.root)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "dvc-site"))
    monkeypatch.setenv("SHARDSMITH_WORKERS", "1")
    return repository


@pytest.fixture
def images(sample):
    """Writes two images of each of two classes, and returns their paths."""
    found = sorted((sample / "photos").rglob("*.jpg"))

    def write(folder):
        names = [f"{folder}/{label}/{number}.jpg" for label in ("cat", "dog") for number in "12"]
        for name, image in zip(names, found, strict=False):
            put(Path(name), image.read_bytes())
        return names

    return write


def write_csv(path, names):
    rows = (
        f"{os.path.relpath(name, Path(path).parent)},{Path(name).parent.name}\n" for name in names
    )
    put(Path(path), "path,label\n" + "".join(rows))


def track(path):
    """As `dvc add` would, in a clone that has not pulled it."""
    out = f"outs:\n- md5: {'a' * 32}\n  hash: md5\n  path: {Path(path).name}\n"
    put(Path(f"{path}.dvc"), out)


def stages():
    return YAML(typ="safe").load(Path("inputs/dvc.yaml"))["stages"]


def declare(here, variant, pipeline="split"):
    """The deps of the variant's scan, and whether that always runs."""
    here.set_params(f"{pipeline}:\n  a: {{{variant}}}\n")
    declare_inputs()
    stage = stages()[f"scan_{pipeline}_a"]
    return [dep for dep in stage["deps"] if dep not in FIXED], stage.get("always_changed", False)


def run_scan():
    scan.main(all_variants()[0])


def test_every_path_in_the_repository_is_a_dep_however_it_is_spelt(here, images):
    images("data/raw/pets")
    for name in ("lists/classes.txt", "lists/sites.csv"):
        put(Path(name), "cat\n")
    variant = (
        f"source: ./data/raw/../raw/pets/, classes: {here / 'lists/classes.txt'}, "
        "metadata: lists/sites.csv, partition: natural, by: site"
    )
    deps = ["data/raw/pets", "lists/classes.txt", "lists/sites.csv"]
    assert declare(here, variant) == (deps, False)
    assert "sample" not in stages()


def test_a_list_that_is_yet_to_be_pulled_or_made_is_a_dep(here, images):
    images("pets")
    track("lists/classes.txt")
    assert declare(here, "source: pets, classes: lists/classes.txt")[0] == [
        "lists/classes.txt",
        "pets",
    ]
    assert declare(here, "source: pets, classes: [cat, dog]")[0] == ["pets"]


def test_a_path_that_nothing_provides_is_named_before_dvc_runs(here):
    with pytest.raises(DataError, match=r"split\.a: data/raw/pest: does not exist"):
        declare(here, "source: data/raw/pest")


def test_a_path_with_a_template_in_its_name_stays_literal(here, images):
    images("${pets}")
    assert declare(here, "source: '${pets}'") == ([r"\${pets}"], False)
    declared.main()
    run_scan()


def test_what_lies_outside_is_no_dep_and_is_not_spelt_out(here, images, tmp_path):
    images(tmp_path / "pets")
    put(Path("classes.txt"), "cat\n")
    assert declare(here, f"source: {tmp_path}/pets, classes: classes.txt") == (
        ["classes.txt"],
        True,
    )
    assert str(tmp_path) not in Path("inputs/dvc.yaml").read_text()
    run_scan()


@pytest.mark.parametrize("link", ["raw", "raw/pets", "raw/pets/cat/1.jpg"])
def test_what_lies_outside_behind_a_link_is_no_dep(here, images, tmp_path, link):
    images("raw/pets")
    Path(link).symlink_to(Path(link).rename(tmp_path / "moved"))
    assert declare(here, "source: raw/pets") == ([], True)
    run_scan()


def test_links_that_dvc_tracks_stay_a_dep_as_they_are_with_a_cache_of_links(here, images, tmp_path):
    (first, *_) = images("pets")
    Path(first).symlink_to(Path(first).rename(tmp_path / "cached"))
    track("pets")
    assert declare(here, "source: pets") == (["pets"], False)


def test_a_dep_is_what_a_dvc_file_tracks_so_that_their_hashes_can_be_compared(here, images):
    for folder in ("all/pets", "pets/train", "pets/val"):
        images(folder)
    for tracked in ("all", "pets/train", "pets/val"):
        track(tracked)
    assert declare(here, "source: all/pets") == (["all"], False)
    assert declare(here, "source: pets") == (["pets", "pets/train", "pets/val"], False)


def test_a_link_within_the_repository_is_watched_at_both_ends(here, images):
    images("versions/1")
    Path("latest").symlink_to("versions/1")
    assert declare(here, "source: latest") == (["latest", "versions/1"], False)


def link_a_class():
    Path("pets/dog").symlink_to(Path("pets/dog").rename("dogs").absolute())


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (link_a_class, "linked folder pets/dog"),
        (Path("pets/bird").mkdir, "empty folder pets/bird"),
        (lambda: put(Path(".dvcignore"), "2.jpg\n"), "hides pets/cat/2.jpg"),
    ],
)
def test_what_dvc_cannot_watch_makes_the_scan_always_run(here, images, change, reason):
    images("pets")
    declare(here, "source: pets")
    change()
    with pytest.raises(UsageError, match=f"{reason}.*make shards"):
        run_scan()
    assert declare(here, "source: pets") == (["pets"], True)
    assert reason in stages()["scan_split_a"]["desc"]
    run_scan()


@pytest.mark.parametrize("variant", ["source: data/raw/cifar, download: cifar10", "clients: 2"])
def test_a_download_or_a_source_in_its_usual_place_is_always_scanned(here, variant):
    assert declare(here, variant, "cifar") == ([], True)


@pytest.mark.parametrize(
    ("table", "folders", "deps"),
    [
        ("data/raw/pets.csv", ["data/raw/pets"], ["data/raw/pets", "data/raw/pets.csv"]),
        ("data/raw/pets/all.csv", ["data/raw/pets"], ["data/raw/pets"]),
        ("pets.csv", ["data/old", "data/new"], ["data/new", "data/old", "pets.csv"]),
    ],
)
def test_the_images_of_a_csv_are_deps(here, images, table, folders, deps):
    write_csv(table, [name for folder in folders for name in images(folder)])
    assert declare(here, f"source: {table}") == (deps, False)
    run_scan()


def test_a_scan_stops_at_an_undeclared_file_and_make_then_declares_it(here, images, tmp_path):
    write_csv("pets.csv", names := images("old"))
    declare(here, "source: pets.csv")
    assert declare_again() == 1
    write_csv("pets.csv", [*names, *images("new")])
    with pytest.raises(UsageError, match=r"reads new, which is no dep.*make shards"):
        run_scan()
    assert declare_again() == 0
    run_scan()
    write_csv("pets.csv", [*names, *images(tmp_path / "outside")])
    with pytest.raises(UsageError, match=r"outside the repository.*make shards"):
        run_scan()
    assert declare(here, "source: pets.csv") == (["old", "pets.csv"], True)


def test_a_clone_that_has_not_pulled_the_images_keeps_them_declared(here, images):
    write_csv("pets.csv", images("pets"))
    track("pets")
    before = declare(here, "source: pets.csv")
    shutil.rmtree("pets")
    assert declare(here, "source: pets.csv") == before == (["pets", "pets.csv"], False)


def test_labels_that_lie_above_the_source_are_a_dep(here, images):
    images("kaggle/CLS-LOC/train")
    shutil.copytree("kaggle/CLS-LOC/train/cat", "kaggle/CLS-LOC/val")
    put(Path("kaggle/LOC_val_solution.csv"), "ImageId,PredictionString\n1,cat 0\n2,dog 0\n")
    deps = ["kaggle/CLS-LOC", "kaggle/LOC_val_solution.csv"]
    assert declare(here, "source: kaggle/CLS-LOC") == (deps, False)


def test_the_mapping_beside_celebamask_images_is_a_dep(here, sample):
    image = sorted((sample / "segmentation/images").iterdir())[0]
    mask = sorted((sample / "segmentation/masks").iterdir())[0]
    put(Path(f"celeba/images/0{image.suffix}"), image.read_bytes())
    put(Path("celeba/masks/0.png"), mask.read_bytes())
    put(Path(mapping := "celeba/CelebA-HQ-to-CelebA-mapping.txt"), "idx orig_idx\n0 5\n")
    variant = "source: celeba/images, masks: celeba/masks, official_split: true"
    assert declare(here, variant, "segmentation")[0] == [mapping, "celeba/images", "celeba/masks"]


@pytest.mark.parametrize("root", ["voc", "../voc"], ids=["inside", "outside"])
def test_a_file_that_only_names_the_classes_changes_the_fingerprint(here, sample, root):
    for kind, folder in (("images", "JPEGImages"), ("masks", "SegmentationClass")):
        path = sorted((sample / "segmentation" / kind).iterdir())[0]
        put(Path(root, folder, path.name), path.read_bytes())
    fingerprints = []
    for names in ("sky\ncat\n", "sky\ndog\n"):
        put(Path(root, "class_names.txt"), names)
        declare(here, f"source: {root}", "segmentation")
        run_scan()
        fingerprints.append(json_of(Path("data/work/segmentation/a/fingerprint.json")))
    assert fingerprints[0] != fingerprints[1]


def test_a_file_that_a_format_reads_without_listing_it_is_a_dep_and_is_fingerprinted(here, images):
    def open_with_card(params, pool):
        Path("card.md").read_text()
        return plain.pipeline.open(params, pool)

    images("pets")
    put(Path("pets/cat/notes.txt"), "Nothing opens this.")
    put(Path("card.md"), "classes: [cat, dog]")
    declare(here, "source: pets")
    (plain,) = all_variants()
    variant = replace(plain, pipeline=replace(plain.pipeline, open=open_with_card))
    with pytest.raises(UsageError, match=r"reads card\.md, which is no dep"):
        scan.main(variant)

    with Pool() as pool:
        declare_variants([variant], pool)
    assert stages()["scan_split_a"]["deps"] == [*FIXED, "card.md", "pets"]
    scan.main(variant)
    digest = xxhash.xxh3_128_hexdigest(b"classes: [cat, dog]")
    assert json_of(variant.work / "fingerprint.json")["side_files"] == [digest]


@pytest.mark.parametrize(
    ("folder", "deps"), [("faces", ["faces"]), (".", ["train.idx", "train.rec"])]
)
def test_a_rec_brings_its_index_and_its_siblings(here, sample, folder, deps):
    shutil.copytree(sample / "faces", folder, dirs_exist_ok=True)
    assert declare(here, f"source: {folder}/train.rec", "face") == (deps, False)


def test_each_matrix_of_a_sweep_is_a_dep(here):
    for name in "ab":
        Path(f"{name}.csv").write_text("1,2\n")
    variant = "source: data/sample/photos, partition: distribution, matrix: [a.csv, b.csv]"
    assert declare(here, variant, "sweep") == (["a.csv", "b.csv", "data/sample/photos"], False)


def test_a_variant_may_read_the_output_of_another(here):
    partition = "data/shards/sweep/all/iid_clients2_seed0/partition.json"
    here.set_params(
        "sweep:\n  all: {source: data/sample/photos, partition: iid, clients: 2}\n"
        f"split:\n  a: {{source: data/sample/photos, from_partition: {partition}}}\n"
    )
    declare_inputs()
    assert stages()["scan_split_a"]["deps"] == [*FIXED, "data/sample/photos", partition]
    assert "sample" in stages()


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        ("a: {source: pets}\n  b: {source: pets}", "split.b: is new"),
        ("a: {source: other}", "split.a: names other paths"),
        ("a: {source: pets, matrix: m.csv, partition: distribution}", "split.a: names other paths"),
    ],
)
def test_a_new_variant_or_path_stops_the_first_stage(here, images, variants, message):
    images("pets")
    declare(here, "source: pets")
    here.set_params("split:\n  a: {source: pets, clients: 2}\n")
    declared.main()
    here.set_params(f"split:\n  {variants}\n")
    with pytest.raises(UsageError, match=f"{message}.* Run `make shards`"):
        declared.main()


def test_a_pipeline_file_of_the_users_is_not_overwritten_but_a_mangled_one_of_ours_is(here, images):
    images("pets")
    declare(here, "source: pets")
    here.append("inputs/dvc.yaml", "<<<<<<< HEAD\n")
    assert declare(here, "source: pets") == (["pets"], False)
    put(Path("inputs/dvc.yaml"), "stages: {}\n")
    with pytest.raises(UsageError, match="is not the file that `make shards` writes"):
        declare_inputs()
    assert Path("inputs/dvc.yaml").read_text() == "stages: {}\n"
