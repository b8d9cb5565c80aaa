from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pytest
import xxhash

from shardsmith.core.coerce import ByteCount, coerce
from shardsmith.core.errors import UsageError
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
        *((typed, int) for typed in ("2.5", "many", True, "1,000", [1], 1e400)),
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
