from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pytest
import xxhash

from shardsmith.core.coerce import ByteCount, coerce
from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.params import REQUIRED, SHARE, Params, at_least, option


@dataclass(frozen=True, kw_only=True)
class Example(Params):
    source: Path = option(REQUIRED, "the data", recorded="local")
    clients: int = option(10, "", at_least(1), aliases=("num_client",))
    val: float = option(0.05, "", SHARE)
    classes: tuple[str, ...] | None = option(None, "", recorded="file")


@pytest.mark.parametrize(
    ("typed", "kind", "value"),
    [
        (" 20 ", int, 20),
        ("1e3", int, 1000),
        (np.int64(2**62 + 1), int, 2**62 + 1),
        ("1e-2", float, 0.01),
        ("No", bool, False),
        (True, bool, True),
        ("GZIP", Literal["none", "gzip"], "gzip"),
        ("0", Literal[1, 0], 0),
        ("0.1,1", tuple[float, ...], (0.1, 1.0)),
        (3, tuple[int, ...], (3,)),
        ([3, "n01"], tuple[str, ...], ("3", "n01")),
        (["a=b=c", "d="], dict[str, Any], {"a": "b=c", "d": ""}),
        ("200MB", ByteCount, 200_000_000),
        ("1.5 GiB", ByteCount, 3 * 2**29),
        ("4.1MB", ByteCount, 4_100_000),
        ("caf\udce9", str, "caf\udce9"),
        ("caf\udce9", Path, Path("caf\udce9")),
        (1, float, 1.0),
        (4096, ByteCount, 4096),
        ("~/x", Path, Path.home() / "x"),
        (2012, Path, Path("2012")),
    ],
)
def test_what_people_type_becomes_the_declared_type(typed, kind, value):
    found = coerce("x", typed, kind)
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("typed", "kind"),
    [
        *((typed, int) for typed in ("2.5", "many", True, "1,000", "1.000", [1], 1e400)),
        *((typed, float) for typed in ("nan", "0,5", "5%")),
        ("maybe", bool),
        ("zip", Literal["none", "gzip"]),
        ("", Path),
        (["novalue"], dict[str, Any]),
        ("big", ByteCount),
    ],
)
def test_what_fits_no_type_is_refused_by_name(typed, kind):
    with pytest.raises(UsageError, match=r"^x is .*, but must be "):
        coerce("x", typed, kind)


@pytest.mark.parametrize("url", ["s3://bucket/photos", Path("hf://datasets/a")])
def test_a_url_is_not_taken_for_a_folder(url):
    with pytest.raises(UsageError, match="only local paths"):
        coerce("out", url, Path)


def test_other_spellings_and_none_are_understood():
    params = Example.parse({"source": "s", "num-client": "3", "val": None})
    assert params == Example(source=Path("s"), clients=3, val=0.05)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"source": "s", "client": 1}, "no parameter client. Did you mean clients"),
        ({"source": "s", "clients": 1, "num_client": 2}, "clients is given twice"),
        ({}, "source is missing. Give the data"),
        ({"source": "s", "val": 1}, "val is 1.0, but must be a share"),
    ],
)
def test_mistakes_are_named(values, message):
    with pytest.raises(UsageError, match=message):
        Example.parse(values)


def test_a_manifest_records_a_file_by_its_content_and_no_path(tmp_path):
    (path := tmp_path / "a,b.txt").write_bytes(b"cat\n")
    params = Example.parse({"source": tmp_path, "classes": path})
    digest = {"xxh3_128": xxhash.xxh3_128_hexdigest(b"cat\n")}
    assert params.recorded() == {"classes": digest, "clients": 10, "val": 0.05}
    assert params.paths() == [tmp_path, path]
    listed = Example.parse({"source": "s", "classes": ",".join(["n01440764"] * 100)})
    assert listed.recorded()["classes"] == ["n01440764"] * 100


@pytest.mark.parametrize("name", ["raw/list", "list.txt"])
def test_a_file_that_is_yet_to_be_made_is_among_the_paths(name):
    params = Example.parse({"source": "s", "classes": name})
    assert params.paths() == [Path("s"), Path(name)]
    with pytest.raises(DataError, match="classes names this file, but it does not exist"):
        params.recorded()
    assert Example.parse({"source": "s", "classes": "a/b,c"}).paths() == [Path("s")]


@dataclass(frozen=True, kw_only=True)
class Later(Example):
    """`Example` in a later release: one new parameter, and two that change what it does."""

    unused: tuple[int, ...] = option((1,), "", released=(1,))
    dedupe: bool = option(True, "", released=False)
    cap: int | None = option(5, "", released=None)


def test_a_changed_default_is_recorded_and_an_unused_new_parameter_is_not():
    old = Example.parse({"source": "s"}).recorded()
    assert Later.parse({"source": "s"}).recorded() == {**old, "dedupe": True, "cap": 5}
    assert Later(source=Path("s"), dedupe=False, cap=None).recorded() == old
    assert Later.parse({"source": "s", "unused": "2"}).recorded()["unused"] == [2]


def test_a_key_that_a_manifest_lacks_means_the_released_behaviour():
    old = Example.parse({"source": "s", "clients": 3}).recorded()
    expected = Later(source=Path("t"), clients=3, dedupe=False, cap=None)
    assert Later.from_manifest(old, source="t") == expected
    assert Later.with_released(old) == {**old, "unused": [1], "dedupe": False, "cap": None}
    new = Later.parse({"source": "s"})
    assert Later.from_manifest(new.recorded(), source="s") == new


def test_a_manifest_is_read_in_part_and_without_the_files_that_it_names():
    recorded = {"clients": 3, "val": 0.5, "classes": {"xxh3_128": "0" * 32}, "of_another": 1}
    assert Example.from_manifest(recorded, source="s") == Example(
        source=Path("s"), clients=3, val=0.5
    )
    assert Later.from_manifest(recorded, ["val", "dedupe"], source="s") == Later(
        source=Path("s"), val=0.5, dedupe=False
    )
