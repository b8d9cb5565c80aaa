"""Run a program of examples/, or of the manual, on the sample build, in this environment."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_example(name):
    """What it printed. It asserts its own results."""
    return run_python(ROOT / "examples" / name)


def run_python(*arguments):
    """Run on what `make shards` left in data/."""
    assert Path("data/shards").is_dir(), "There is no sample build here. Run: make shards"
    command = [sys.executable, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    print(done.stdout)
    return done.stdout
