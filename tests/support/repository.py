"""A data repository, in which tests run the real make, git and DVC."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from shardsmith.cli.main import main

ROOT = Path(__file__).parents[2]
SECTIONS = ("face", "cifar", "imagenet", "imagefolder", "segmentation", "split", "sweep")


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def new(cls, root, venv=sys.prefix):
        assert main(["init", str(root)]) == 0
        return cls.around(root, venv)

    @classmethod
    def checkout(cls, root):
        """A copy of shardsmith's own files as they are now, without git, a build or a .venv."""
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
            if (ROOT / name).is_file():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, root / name)
        return cls(root)

    @classmethod
    def around(cls, root, venv=sys.prefix):
        """Lend a folder an environment, by default the one that these tests run in."""
        (root / ".venv").symlink_to(venv)
        return cls(root)

    def copy(self, root):
        shutil.copytree(self.root, root, symlinks=True)
        return Repository(root)

    def __truediv__(self, name):
        return self.root / name

    def run(self, *command, fails=False, **variables):
        """What the command printed, on either stream."""
        outer = {
            k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS", "GIT_"))
        }
        site = {"DVC_SITE_CACHE_DIR": str(self.root.parent / "dvc-site"), "DVC_NO_ANALYTICS": "1"}
        site["SHARDSMITH_WORKERS"] = "1"  # tests run side by side, on little data
        site |= {f"GIT_{who}_NAME": "test" for who in ("AUTHOR", "COMMITTER")}
        site |= {f"GIT_{who}_EMAIL": "test@example.invalid" for who in ("AUTHOR", "COMMITTER")}
        with subprocess.Popen(
            command,
            cwd=self.root,
            env=outer | site | variables,
            start_new_session=True,  # so that it can be signalled as a terminal would
            # A shell has its background jobs ignore Ctrl-C, and their children inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            try:
                output, _ = process.communicate(timeout=600)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise
        if process.returncode == -signal.SIGKILL:
            _await_end_of_group(process.pid)
        assert (process.returncode != 0) == fails, output
        assert "Traceback" not in output, output
        return output

    def make(self, *targets, fails=False, **variables):
        # With no stamp to renew, make installs nothing into the borrowed environment.
        return self.run("make", "BUILD_ENV=", *targets, fails=fails, **variables)

    def dvc(self, *arguments, fails=False, **variables):
        return self.run(".venv/bin/dvc", *arguments, fails=fails, **variables)

    def git(self, *arguments):
        return self.run("git", "-c", "commit.gpgsign=false", *arguments)

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", "A change")

    def append(self, name, text):
        with (self / name).open("a", encoding="utf-8") as file:
            file.write(text)

    def set_params(self, text):
        """The sections that ``text`` leaves out are turned off."""
        off = [f"{name}: {{}}\n" for name in SECTIONS if not re.search(f"^{name}:", text, re.M)]
        (self / "params.yaml").write_text(text + "".join(off), encoding="utf-8")

    def replace(self, name, old, new):
        text = (self / name).read_text(encoding="utf-8")
        assert old in text
        (self / name).write_text(text.replace(old, new), encoding="utf-8")

    def shards(self):
        folder = self / "data/shards"
        files = (path for path in sorted(folder.rglob("*")) if path.is_file())
        return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def _await_end_of_group(leader):
    """To DVC an orphan holds its lock until it is reaped, which some inits put off."""
    for _ in range(6000):
        try:
            os.killpg(leader, 0)
        except ProcessLookupError:
            return
        time.sleep(0.01)
    raise TimeoutError(f"the processes of group {leader} are still there")


def ran(output):
    """The stages that DVC ran."""
    return set(re.findall(r"^Running stage '(?:[^':]*dvc.yaml:)?([^']+)'", output, re.M))


def rebuilt(output):
    """The stages that DVC ran, but for those of inputs/dvc.yaml that only look."""
    return {name for name in ran(output) if name != "declared" and not name.startswith("scan_")}
