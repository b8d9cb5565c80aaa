"""A build is killed; the target is whole, and the same command ends the job."""

import json
import random
import shutil
import sys
from signal import SIGINT, SIGKILL, SIGTERM

import pytest
from xxhash import xxh3_128_hexdigest

from tests.support.launcher import Strike, run
from tests.support.small_builds import COMMANDS, command, tree

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="strikes need forked workers")

IN_STAGING = r"\.shardsmith(?!/trash-)"  # but for the deleting that follows a finished build


class Trial:
    """Replaces the dataset of seed 1 with that of seed 2."""

    def __init__(self, name, sources, unbroken, folder, **setting):
        self.folder, self.argv = folder, command(name, folder / "out", "--seed", 2, "--workers", 2)
        self.old, self.new = unbroken(name, "--seed", 1), unbroken(name, "--seed", 2)
        self.datasets = [p.parent.relative_to(self.new) for p in self.new.rglob("manifest.json")]
        self.setting = {"cwd": sources, **setting}
        assert all(tree(self.old / each) != tree(self.new / each) for each in self.datasets)

    def start_over(self, strike=None):
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.copytree(self.old, self.folder)
        return run(self.argv, strike=strike, **self.setting)

    def stop_and_resume(self, strike, may_be_absent=False):
        stopped = self.start_over(strike)
        assert stopped.status == (-SIGKILL if strike.signal == SIGKILL else 130), strike
        assert strike.signal == SIGKILL or "Interrupted" in stopped.stderr
        for each in self.datasets:
            whole = [tree(self.old / each), tree(self.new / each), *[{}] * may_be_absent]
            assert tree(self.folder / each) in whole, strike
        finished = self._finished_records()
        resumed = run(self.argv, **self.setting)
        assert resumed.status == 0, resumed.stderr
        assert tree(self.folder) == tree(self.new), strike
        assert resumed.reused == finished, strike
        return finished

    def _finished_records(self):
        """What the checkpoints vouch for, in the workspaces that still hold their dataset."""
        return sum(
            _vouched_for(log, workspace / "dataset")
            for workspace in self.folder.rglob("work-*")
            if not (workspace / "leaving").exists() or self._is_new(workspace / "dataset")
            for log in workspace.glob("checkpoints/*")
        )

    def _is_new(self, folder):
        return any(tree(folder) == tree(self.new / each) for each in self.datasets)


def _vouched_for(log, dataset):
    """The records up to the last checkpoint whose files have the digests that it gives."""
    start = int(log.name.split("-")[1])
    for entry in (json.loads(line[32:]) for line in reversed(log.read_bytes().splitlines())):
        paths = [(dataset / file["path"], file) for file in entry["files"]]
        if all(
            path.exists() and xxh3_128_hexdigest(path.read_bytes()[: f["bytes"]]) == f["xxh3_128"]
            for path, f in paths
        ):
            return entry["position"] - start
    return 0


@pytest.mark.parametrize("name", COMMANDS)
def test_the_parent_is_killed_at_seeded_points(name, sources, unbroken, tmp_path):
    trial = Trial(name, sources, unbroken, tmp_path)
    count = len(trial.start_over().matching(IN_STAGING))
    assert tree(tmp_path) == tree(trial.new)
    dice = random.Random(name)
    blows = [("parent", SIGKILL), ("parent", SIGTERM), ("group", SIGINT)]
    dice.shuffle(blows)
    finished = [
        trial.stop_and_resume(
            Strike(IN_STAGING, int(count * (third + dice.random()) / 3) + 1, victim, signal)
        )
        for third, (victim, signal) in enumerate(blows)
    ]
    assert finished[-1] or name == "sweep"  # which writes no records


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "sweep"])
def test_a_killed_worker_is_replaced(name, sources, unbroken, tmp_path):
    trial, dice = Trial(name, sources, unbroken, tmp_path), random.Random(name)
    signal = dice.choice([SIGTERM, SIGKILL])
    # Where the build itself writes, its workers only read and decode.
    place = "(photos|pairs)" if name in ("imagefolder", "segmentation") else IN_STAGING
    strike = Strike(f"worker .*{place}", dice.randint(1, 12), "self", signal)
    result = trial.start_over(strike)
    assert len(result.matching(strike.pattern)) > strike.number
    assert result.status == 0
    assert tree(tmp_path) == tree(trial.new)


def test_ctrl_c_is_not_a_workers_to_handle(sources, unbroken, tmp_path):
    trial = Trial("face", sources, unbroken, tmp_path)
    assert trial.start_over(Strike("worker .*dataset", 2, "self", SIGINT)).status == 0
    assert tree(tmp_path) == tree(trial.new)


def test_a_task_that_always_kills_its_worker_is_given_up(sources, unbroken, tmp_path):
    trial = Trial("face", sources, unbroken, tmp_path)
    result = trial.start_over(Strike("worker .*checkpoints/1-", victim="self", repeats=True))
    assert (result.status, len(result.matching("worker .*checkpoints/1-"))) == (1, 3)
    assert "died 3 times" in result.stderr
    assert tree(tmp_path / trial.datasets[0]) == tree(trial.old / trial.datasets[0])
    assert run(trial.argv, **trial.setting).reused in (0, 24)  # the other task may have finished
    assert tree(tmp_path) == tree(trial.new)


@pytest.mark.parametrize(
    ("name", "pattern", "number", "records"),
    [
        ("imagefolder", "open .*dataset/train_images", 20, 16),
        ("imagefolder", "open .*dataset/train_images", 37, 32),  # as it is closed
        ("imagefolder", "open .*dataset/classes", 1, 36),
        ("segmentation", "parent open .*dataset/train-00001", 1, 14),
        ("face", "open .*dataset/manifest", 1, 48),
    ],
)
def test_a_kill_keeps_whole_shards_and_rows(
    name, pattern, number, records, sources, unbroken, tmp_path
):
    trial = Trial(name, sources, unbroken, tmp_path)
    assert trial.stop_and_resume(Strike(pattern, number)) == records


# The probe set has 16 records, and the gallery and the clients 32 each.
@pytest.mark.parametrize(
    ("folder", "signal", "unpublished"), [(1, SIGKILL, 64), (2, SIGINT, 32), (3, SIGKILL, 0)]
)
def test_a_kill_between_three_folders(folder, signal, unpublished, sources, unbroken, tmp_path):
    trial = Trial("federated", sources, unbroken, tmp_path)
    after_swap = Strike(f"parent open {tmp_path}/out$", folder, signal=signal)
    assert trial.stop_and_resume(after_swap) == unpublished


@pytest.mark.parametrize(
    ("rename", "signal", "unpublished"),
    [(1, SIGKILL, 80), (2, SIGKILL, 80), (2, SIGTERM, 80), (3, SIGKILL, 64), (6, SIGKILL, 32)],
)
def test_a_kill_around_the_two_renames(rename, signal, unpublished, sources, unbroken, tmp_path):
    trial = Trial("federated", sources, unbroken, tmp_path, has_exchange=False)
    strike = Strike(f"os.rename {tmp_path}", rename, signal=signal)
    is_between = signal == SIGKILL and rename % 2 == 0
    assert trial.stop_and_resume(strike, may_be_absent=is_between) == unpublished


def test_even_a_failing_command_puts_the_old_dataset_back(sources, unbroken, tmp_path):
    trial = Trial("split", sources, unbroken, tmp_path, has_exchange=False)
    trial.start_over(Strike(f"os.rename {tmp_path}", 2))
    assert not (tmp_path / "out").exists()
    assert run([*trial.argv, "--num-classes", 99], **trial.setting).status == 1
    assert tree(tmp_path / "out") == tree(trial.old / "out")
    assert run(trial.argv, **trial.setting).reused == 48


@pytest.mark.parametrize("number", [1, 9])
def test_a_kill_while_the_staging_directory_is_deleted(number, sources, unbroken, tmp_path):
    trial = Trial("split", sources, unbroken, tmp_path)
    assert trial.stop_and_resume(Strike(r"os.remove [^/]+$", number)) == 0
