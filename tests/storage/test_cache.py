"""The private cache saves reading, and can change no output."""

import shutil

import pytest

from shardsmith.cli.main import main
from shardsmith.storage.identity import is_settled
from tests.support.launcher import run, wait_until
from tests.support.small_builds import command, tree, write_sources


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    root = write_sources(tmp_path_factory.mktemp("sources"))
    wait_until(lambda: all(is_settled(path.stat()) for path in root.rglob("*")))
    return root


@pytest.fixture
def cache(tmp_path, sources, monkeypatch):
    monkeypatch.setenv("SHARDSMITH_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(sources)
    return tmp_path / "cache"


def spoil_each(change):
    return lambda cache: [path.write_bytes(change(path.read_bytes())) for path in cache.iterdir()]


def swap_entries(cache):
    paths = sorted(cache.iterdir())
    for path, content in zip(paths, [path.read_bytes() for path in paths][::-1], strict=True):
        path.write_bytes(content)


def make_unwritable(cache):
    shutil.rmtree(cache)
    cache.touch()


@pytest.mark.parametrize("name", ["face", "imagenet", "split"])
def test_no_state_of_the_cache_changes_the_output(name, cache, tmp_path):
    def built():
        assert main(command(name, tmp_path / "out", "--workers", 1)) == 0
        return tree(tmp_path / "out")

    expected = built()
    flip = spoil_each(lambda data: data[:-40] + bytes([data[-40] ^ 1]) + data[-39:])
    cut, empty = spoil_each(lambda data: data[:-50]), spoil_each(lambda _: b"")
    for harm in (str, flip, cut, empty, swap_entries, shutil.rmtree, make_unwritable):
        assert any(cache.iterdir())
        harm(cache)
        assert built() == expected


def test_a_second_split_opens_only_what_it_copies(cache, sources, tmp_path):
    first, second = (
        run(command("face", tmp_path / str(seed), "--seed", seed), cwd=sources) for seed in (1, 2)
    )
    pattern = rf"open {sources}/.*train\.idx$"
    assert first.matching(pattern)
    assert not second.matching(pattern)


def test_the_command_shows_and_clears_only_its_own_files(cache, tmp_path, capsys):
    main(command("imagenet", tmp_path / "out", "--workers", 1))
    (cache / "notes.txt").touch()
    capsys.readouterr()
    main(["cache"])
    assert capsys.readouterr().out.startswith(f"{cache}: 3 entries")
    main(["cache", "clear"])
    assert list(tree(cache)) == ["notes.txt"]
