"""The disk, the source and other builds get in the way."""

import functools
import resource
import shutil
from pathlib import Path

import pytest

from tests.support.launcher import Strike, run, started, wait_until
from tests.support.small_builds import command, image, tree, write_faces


@pytest.fixture
def with_old(unbroken, tmp_path):
    """Puts a dataset at tmp_path/out, and returns all that is then in tmp_path."""
    return lambda name: tree(shutil.copytree(unbroken(name), tmp_path, dirs_exist_ok=True))


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("name", ["face", "imagefolder"])
def test_a_write_that_fails_loses_nothing(name, workers, sources, with_old, tmp_path):
    before = with_old(name)
    argv = command(name, tmp_path / "out", "--seed", 2, "--workers", workers)
    result = run(argv, cwd=sources, limits={resource.RLIMIT_FSIZE: 10_000})
    assert result.status == 1
    assert "could not be written (File too large)" in result.stderr
    assert tree(tmp_path) == before


@pytest.mark.parametrize("locked", ["", "out"])
def test_a_read_only_target_is_refused_at_once(locked, sources, with_old, tmp_path):
    before = with_old("split")
    (tmp_path / locked).chmod(0o555)
    result = run(command("split", tmp_path / "out"), cwd=sources, obeys_permissions=True)
    (tmp_path / locked).chmod(0o755)
    assert result.status == 1
    assert f"{tmp_path / locked} is read-only" in result.stderr
    assert not result.matching("photos")
    assert tree(tmp_path) == before


def test_a_folder_that_cannot_be_listed_is_not_taken_for_empty(sources, tmp_path):
    (tmp_path / "out/private").mkdir(parents=True)
    (tmp_path / "out/private/thesis.tex").write_text("years")
    (tmp_path / "out/private").chmod(0)
    result = run(command("split", tmp_path / "out"), cwd=sources, obeys_permissions=True)
    (tmp_path / "out/private").chmod(0o700)
    assert result.status == 1
    assert (tmp_path / "out/private/thesis.tex").read_text() == "years"


def pause(signs, _):
    (signs / "paused").touch()
    wait_until((signs / "go").exists)


def test_a_second_build_is_refused(sources, unbroken, tmp_path):
    strike = Strike("parent open .*provenance", action=functools.partial(pause, tmp_path))
    with started(command("split", tmp_path / "a/out"), cwd=sources, strike=strike) as finish:
        wait_until((tmp_path / "paused").exists)
        (tmp_path / "link").symlink_to("a")
        second = run(command("split", tmp_path / "link/out", "--seed", 2), cwd=sources)
        (tmp_path / "go").touch()
        assert finish().status == 0
    assert second.status == 1
    assert "another build is writing it" in second.stderr
    assert tree(tmp_path / "a") == tree(unbroken("split"))


def remove(path, _):
    path.unlink()


def touch(path, _):
    path.touch()


def overwrite(path, _):
    path.write_bytes(path.read_bytes()[::-1])


@pytest.mark.parametrize(
    ("moment", "change"),
    [("os.mkdir .*checkpoints", overwrite), ("parent open .*provenance", remove)],
)
@pytest.mark.parametrize(
    ("name", "file"), [("face", "faces/train.rec"), ("split", "photos/class1/001.jpg")]
)
def test_a_source_that_changes_is_an_error(
    name, file, change, moment, sources, with_old, tmp_path, tmp_path_factory
):
    before, own = with_old(name), tmp_path_factory.mktemp("own")
    shutil.copytree(sources / Path(file).parts[0], own / Path(file).parts[0])
    strike = Strike(moment, action=functools.partial(change, own / file))
    result = run(command(name, tmp_path / "out", "--seed", 2), cwd=own, strike=strike)
    assert result.status == 1
    assert f"{file}: changed while it was in use" in result.stderr
    assert tree(tmp_path) == before


def test_files_put_in_the_target_during_a_build_are_kept(sources, with_old, tmp_path):
    before = with_old("split")
    strike = Strike(
        "parent open .*provenance", action=functools.partial(touch, tmp_path / "out/notes.txt")
    )
    result = run(command("split", tmp_path / "out", "--seed", 2), cwd=sources, strike=strike)
    assert result.status == 2
    assert set(tree(tmp_path).items()) > set(before.items())


def test_ten_thousand_clients_with_256_open_files(tmp_path):
    payload = image(0, "PNG", side=1)
    write_faces(tmp_path / "faces", range(10_000), lambda _: payload)
    line = "face faces out --identities 10000 --clients 10000 --min-images 1 --pool all"
    result = run(line.split(), cwd=tmp_path, limits={resource.RLIMIT_NOFILE: 256})
    assert result.status == 0, result.stderr
    shards = list((tmp_path / "out/split_pretrain_10000").glob("client_*/train.rec"))
    assert len(shards) == 10_000
    assert payload in shards[-1].read_bytes()
