"""params.yaml as people write it."""

import codecs
import re
from pathlib import Path

import pytest

from shardsmith.core.errors import UsageError
from shardsmith.repository.tasks import declare_inputs
from shardsmith.repository.variants import all_variants
from tests.support.repository import ROOT, SECTIONS, Repository


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Repository(tmp_path).set_params


def test_the_shipped_file_and_its_examples_cover_every_pipeline_and_preset(write):
    text = (ROOT / "params.yaml").read_text()
    text = re.sub(r"(?m)^( *)# ( *\w+:( .*)?)$", r"\1\2", text[text.index("\nface:") :])
    write(text.replace("sweep: {}", "sweep:"))
    variants = {str(variant) for variant in all_variants()}
    assert {name.partition(".")[0] for name in variants} == set(SECTIONS)
    assert "face.federated" in variants


@pytest.mark.parametrize("section", SECTIONS)
def test_a_variant_needs_only_its_source(write, section):
    write(f"{section}:\n  a: {{source: x{', clients: 2' * (section == 'sweep')}}}\n")
    (variant,) = all_variants()
    assert variant.params.source == Path("x")


def test_values_are_those_of_yaml_1_2(write):
    write('cifar:\n  no: {source: ~/x, val: 1e-2, clients: "20", seed: 010, no_augment: no}\n')
    (variant,) = all_variants()
    params = variant.params
    assert (variant.name, params.source) == ("no", Path.home() / "x")
    assert (params.val, params.clients, params.seed, params.no_augment) == (0.01, 20, 10, False)


def test_a_file_saved_on_windows_reads_the_same(write):
    write("cifar:\n  a:\n    source: é\n    nsplit: 3  \n\n")
    path = Path("params.yaml")
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    assert [(each.params.source, each.params.clients) for each in all_variants()] == [
        (Path("é"), 3)
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("face:\n  a: {source: x, clents: 3}\n", "face.a: there is no parameter clents. .*clients"),
        ("face:\n  a: {source: x, expects: {}}\n", "Did you mean expect"),
        ("face:\n  a: {source: x, expect: {clases: 3}}\n", "face.a: expect: .*mean classes"),
        ("face:\n  a: {source: x, expect: rules.yaml}\n", "expect: must map rules to numbers"),
        ("split:\n  a: {source: x, expect: {max_moved: 0}}\n", "a pin file as extend"),
        ("face:\n  a: {clients: 3}\n", "face.a: source is missing"),
        ("face:\n  a: {source: x, clients: 0}\n", "clients is 0, but must be from 1"),
        ("cifar:\n  a: {source: x, val: 5}\n", "val is 5.0, but must be a share"),
        ("face:\n  a: {source: x, workers: 2}\n", "SHARDSMITH_WORKERS"),
        ("face:\n  10: {source: x}\n", "variant named 10"),
        ("face:\n  alpha0.5: {source: x}\n", r"variant named alpha0\.5"),
        ("face:\n  a;b: {source: x}\n", "variant named a;b"),
        ("face:\n  a: {source: x}\n  A: {source: x}\n", "differ only in case"),
        ("face:\n  source: x\n", "face.source must be a variant"),
        ("face:\n", "write `face: {}`"),
        ("face:\ncifar:\n", "write `face: {}`, `cifar: {}`"),
        ("faces: {}\n", "no pipeline faces. Did you mean face"),
        ("Split:\n  a: {source: x}\n", "no pipeline Split. Did you mean split"),
        ("split:\n  a: {source: data/shards/split/a}\n", "overlaps data/shards"),
        ("face:\n\ta: {source: x}\n", "line 2: is not YAML"),
        ("face:\n  a: {source: x}\n  a: {source: y}\n", "line 3: .*duplicate key"),
        ("split:\n  a: {source: data/shards/split/b}\n", "overlaps data/shards"),
        ("split:\n  a: {source: data}\n", "overlaps data/work"),
    ],
)
def test_mistakes_are_named_before_any_work(write, text, message):
    write(text)
    with pytest.raises(UsageError, match=f"^params.yaml.*{message}"):
        all_variants()


@pytest.mark.parametrize(
    ("content", "message"),
    [("face: {}".encode("utf-16"), "Save it as UTF-8"), (b"#" * (2**24 + 1), "16 MiB")],
    ids=["utf-16", "huge"],
)
def test_a_file_that_dvc_cannot_read_is_refused(write, content, message):
    Path("params.yaml").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        all_variants()


@pytest.mark.parametrize("link", ["data", "data/shards", "data/work/face"])
def test_outputs_behind_a_link_are_refused(write, tmp_path_factory, link):
    write("face:\n  a: {source: x}\n")
    Path(link).parent.mkdir(parents=True, exist_ok=True)
    Path(link).symlink_to(tmp_path_factory.mktemp("other-disk"))
    with pytest.raises(UsageError, match=f"^{link}: is a link"):
        declare_inputs()


@pytest.mark.parametrize(
    "own", ["train: {lr: 0.1}", "splits: {train: 0.8}", "sweeps: [1, 2]", "seed: 3", "model:"]
)
def test_sections_of_the_users_own_are_left_alone(write, own):
    write(f"{own}\nface:\n  a: {{source: x}}\n")
    assert [str(variant) for variant in all_variants()] == ["face.a"]


def test_the_metrics_of_a_removed_variant_go_with_it_and_the_users_stay(write):
    write("face:\n  a: {source: /x}\n  gone: {source: /x}\n")
    declare_inputs()
    for name in ("a", "gone", "mine"):
        Path("reports/face", name).mkdir(parents=True)
        Path("reports/face", name, "metrics.json").write_text("{}")
    write("face:\n  a: {source: /x}\n")
    declare_inputs()
    assert sorted(path.name for path in Path("reports/face").iterdir()) == ["a", "mine"]
