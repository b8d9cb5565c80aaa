"""The script runs the real venv and pip, on a wheel made here."""

import os
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "environment.py"
needs_locked_python = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="environments are made with Python 3.11"
)


def write_wheel(folder):
    with zipfile.ZipFile(folder / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")


def environment(folder, lock, name="env", **variables):
    (folder / "lock.txt").write_text(lock)
    variables |= {"SHARDSMITH_ENVS": str(folder / "my envs")}
    variables |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder)}
    return subprocess.run(
        [sys.executable, SCRIPT, name, folder / "lock.txt"],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )


@needs_locked_python
def test_only_a_finished_install_of_the_same_lock_file_is_reused(tmp_path):
    home = tmp_path / "my envs" / "env"
    # Adding pip takes seconds, and this install is to fail anyway.
    (without_pip := tmp_path / "python").write_text(
        f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@" --without-pip\n'
    )
    without_pip.chmod(0o755)
    failed = environment(tmp_path, "tiny==1", SHARDSMITH_ENV_PYTHON=str(without_pip))
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "could not install" in failed.stderr

    write_wheel(tmp_path)
    (home / "leftover").touch()
    python = environment(tmp_path, "tiny==1").stdout.removesuffix("\n")
    assert python == str(home / "bin" / "python")
    assert not (home / "leftover").exists()
    subprocess.run([python, "-c", "import tiny"], check=True)

    # With no interpreter to build from, only reuse can succeed.
    reused = environment(tmp_path, "tiny==1", SHARDSMITH_ENV_PYTHON="absent")
    assert (reused.stdout, reused.stderr) == (f"{python}\n", "")
    changed = environment(tmp_path, "tiny==2", SHARDSMITH_ENV_PYTHON="absent")
    assert changed.returncode == 1
    assert "need Python 3.11 (tried absent)" in changed.stderr


@needs_locked_python
def test_a_folder_that_is_no_environment_is_left_alone(tmp_path):
    notes = tmp_path / "my envs" / "env" / "notes.txt"
    notes.parent.mkdir(parents=True)
    notes.touch()
    assert "is not a virtual environment" in environment(tmp_path, "").stderr
    assert notes.exists()


def test_a_name_cannot_be_a_path(tmp_path):
    assert environment(tmp_path, "", name="../env").returncode == 2
    assert not (tmp_path / "env").exists()
