"""A build is killed; the target is whole, and the same command ends the job."""

import random
import shutil
import sys
from signal import SIGINT, SIGKILL, SIGTERM

import pytest

from tests.support.launcher import Strike, run
from tests.support.small_builds import COMMANDS, SMALL_BUDGETS, command, tree

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="strikes need forked workers")

IN_SCRATCH = r"\.shardsmith(?!/trash-)"  # but for the deleting that follows a finished build


class Trial:
    """Replaces the dataset of seed 1 with that of seed 2."""

    def __init__(self, name, sources, unbroken, folder, **setting):
        self.folder, self.argv = folder, command(name, folder / "out", "--seed", 2, "--workers", 2)
        self.old, self.new = unbroken(name, "--seed", 1), unbroken(name, "--seed", 2)
        self.datasets = [p.parent.relative_to(self.new) for p in self.new.rglob("manifest.json")]
        self.setting = {"cwd": sources, "budgets": SMALL_BUDGETS, **setting}
        assert all(tree(self.old / each) != tree(self.new / each) for each in self.datasets)

    def start_over(self, strike=None):
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.copytree(self.old, self.folder)
        return run(self.argv, strike=strike, **self.setting)

    def stop_and_resume(self, strike, may_be_absent=False, reuses=True):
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
        assert not reuses or resumed.reused == finished, strike
        return finished

    def _finished_records(self):
        receipts = [p for p in self.folder.rglob("work-*/receipts/encode-*") if p.stat().st_size]
        places = [path.name.split("-")[-2:] for path in receipts]
        return sum(int(stop) - int(start) for start, stop in places)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_parent_is_killed_at_seeded_points(name, sources, unbroken, tmp_path):
    trial = Trial(name, sources, unbroken, tmp_path)
    count = len(trial.start_over().matching(IN_SCRATCH))
    assert tree(tmp_path) == tree(trial.new)
    dice = random.Random(name)
    blows = [("parent", SIGKILL), ("parent", SIGTERM), ("group", SIGINT)]
    dice.shuffle(blows)
    finished = [
        trial.stop_and_resume(
            Strike(IN_SCRATCH, int(count * (third + dice.random()) / 3) + 1, victim, signal)
        )
        for third, (victim, signal) in enumerate(blows)
    ]
    assert finished[-1] or name == "sweep"  # which writes no records


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "sweep"])
def test_a_killed_worker_is_replaced(name, sources, unbroken, tmp_path):
    trial, dice = Trial(name, sources, unbroken, tmp_path), random.Random(name)
    signal = dice.choice([SIGTERM, SIGKILL])
    strike = Strike(f"worker .*{IN_SCRATCH}", dice.randint(1, 12), "self", signal)
    result = trial.start_over(strike)
    assert len(result.matching(strike.pattern)) > strike.number
    assert result.status == 0
    assert tree(tmp_path) == tree(trial.new)


def test_ctrl_c_is_not_a_workers_to_handle(sources, unbroken, tmp_path):
    trial = Trial("face", sources, unbroken, tmp_path)
    assert trial.start_over(Strike("worker .*segments", 2, "self", SIGINT)).status == 0
    assert tree(tmp_path) == tree(trial.new)


def test_a_task_that_always_kills_its_worker_is_given_up(sources, unbroken, tmp_path):
    trial = Trial("face", sources, unbroken, tmp_path)
    result = trial.start_over(Strike("worker .*receipts/finish-1", victim="self", repeats=True))
    assert (result.status, len(result.matching("worker .*receipts/finish-1"))) == (1, 3)
    assert "died 3 times" in result.stderr
    assert tree(tmp_path / trial.datasets[0]) == tree(trial.old / trial.datasets[0])
    assert run(trial.argv, **trial.setting).reused == 48
    assert tree(tmp_path) == tree(trial.new)


@pytest.mark.parametrize(
    ("name", "pattern", "has_links", "records"),
    [
        ("imagefolder", "os.link", True, 36),
        ("imagefolder", "open .*dataset/train_images", True, 36),
        ("imagefolder", "open .*dataset/train_labels", False, 36),
        ("face", r"open .*dataset/.*\.idx", True, 48),
        ("face", "open .*dataset/manifest", False, 48),
    ],
)
def test_a_kill_while_finishing(name, pattern, has_links, records, sources, unbroken, tmp_path):
    trial = Trial(name, sources, unbroken, tmp_path, has_links=has_links)
    assert trial.stop_and_resume(Strike(pattern)) == records


@pytest.mark.parametrize(("folder", "signal"), [(1, SIGKILL), (2, SIGINT), (3, SIGKILL)])
def test_a_kill_between_three_folders_redoes_nothing(folder, signal, sources, unbroken, tmp_path):
    trial = Trial("federated", sources, unbroken, tmp_path, budgets={})
    after_swap = Strike(f"parent open {tmp_path}/out$", folder, signal=signal)
    assert trial.stop_and_resume(after_swap) == 48 + 32


@pytest.mark.parametrize(
    ("rename", "signal"), [(1, SIGKILL), (2, SIGKILL), (2, SIGTERM), (3, SIGKILL), (6, SIGKILL)]
)
def test_a_kill_around_the_two_renames(rename, signal, sources, unbroken, tmp_path):
    trial = Trial("federated", sources, unbroken, tmp_path, has_exchange=False, budgets={})
    strike = Strike(f"os.rename {tmp_path}", rename, signal=signal)
    is_between = signal == SIGKILL and rename % 2 == 0
    assert trial.stop_and_resume(strike, may_be_absent=is_between) == 48 + 32


def test_a_kill_after_publishing_without_hard_links(sources, unbroken, tmp_path):
    trial = Trial("federated", sources, unbroken, tmp_path, has_links=False, has_exchange=False)
    trial.stop_and_resume(Strike(f"os.rename {tmp_path}", 3), reuses=False)


def test_even_a_failing_command_puts_the_old_dataset_back(sources, unbroken, tmp_path):
    trial = Trial("split", sources, unbroken, tmp_path, has_exchange=False)
    trial.start_over(Strike(f"os.rename {tmp_path}", 2))
    assert not (tmp_path / "out").exists()
    assert run([*trial.argv, "--num-classes", 99], **trial.setting).status == 1
    assert tree(tmp_path / "out") == tree(trial.old / "out")
    assert run(trial.argv, **trial.setting).reused == 48


@pytest.mark.parametrize("number", [1, 9])
def test_a_kill_while_the_scratch_is_deleted(number, sources, unbroken, tmp_path):
    trial = Trial("split", sources, unbroken, tmp_path)
    assert trial.stop_and_resume(Strike("os.remove .*/trash-", number)) == 0
