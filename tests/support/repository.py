"""A copy of this repository, in which tests run the real make, git and DVC."""

import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from shardsmith.cli.main import main
from tests.support.launcher import wait_until

ROOT = Path(__file__).parents[2]
SECTIONS = ("face", "cifar", "imagenet", "imagefolder", "segmentation", "split", "sweep")


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def new(cls, root):
        assert main(["init", str(root)]) == 0
        (root / "dvc.lock").unlink(missing_ok=True)
        for unused in ("reports", "tests", "docs"):
            shutil.rmtree(root / unused, ignore_errors=True)
        return cls.around(root)

    @classmethod
    def around(cls, root):
        """Lend a folder the environment that these tests run in."""
        (root / ".venv").symlink_to(sys.prefix)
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
            # To DVC an orphan holds its lock until it is reaped, which some inits put off.
            wait_until(lambda: not _group_exists(process.pid))
        assert (process.returncode != 0) == fails, output
        assert "Traceback" not in output, output
        return output

    def make(self, *targets, fails=False, **variables):
        # With no stamp to renew, make installs nothing into the borrowed environment.
        return self.run("make", "BUILD_ENV=", *targets, fails=fails, **variables)

    def dvc(self, *arguments, fails=False, **variables):
        return self.run(".venv/bin/dvc", *arguments, fails=fails, **variables)

    def git(self, *arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        return self.run("git", *identity, "-c", "commit.gpgsign=false", *arguments)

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


def _group_exists(leader):
    try:
        os.killpg(leader, 0)
    except ProcessLookupError:
        return False
    return True


def rebuilt(output):
    """The stages that DVC ran, but for the scans, which always run."""
    names = re.findall(r"^Running stage '([^']+)'", output, re.M)
    return {name for name in names if not name.startswith("scan_")}
