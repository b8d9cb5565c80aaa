"""Create or reuse a virtual environment for a lock file, and print the path of its Python.

Environments are large, so they live outside the checkout: under $SHARDSMITH_ENVS, or else in
shardsmith-envs in the user's cache. One is rebuilt only if its lock file has changed or its
install was cut short. shardsmith is not installed in it: put the checkout on PYTHONPATH.
"""

import argparse
import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

LOCKED_PYTHON = "3.11"  # what the lock files are compiled for; the last that MXNet runs on
RECEIPT = "installed-lock.txt"


class SetupError(Exception):
    """The environment cannot be made."""


def environments_folder() -> Path:
    if named := os.environ.get("SHARDSMITH_ENVS"):
        return Path(named).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shardsmith-envs"


def is_locked_python(python: str | Path) -> bool:
    """Whether the interpreter starts and has the right version; a name on PATH proves neither."""
    ask = "import sys; print(*sys.version_info[:2], sep='.')"
    try:
        answer = subprocess.run([python, "-c", ask], capture_output=True, text=True, check=False)
    except OSError:
        return False
    return answer.stdout.strip() == LOCKED_PYTHON


def base_python() -> str:
    named = os.environ.get("SHARDSMITH_ENV_PYTHON")
    candidates = [named] if named else [sys.executable, f"python{LOCKED_PYTHON}"]
    for python in candidates:
        if is_locked_python(python):
            return python
    raise SetupError(
        f"the lock files need Python {LOCKED_PYTHON} (tried {', '.join(candidates)}). "
        "Install it, or give its path in SHARDSMITH_ENV_PYTHON"
    )


def run(step: str, *command: str | Path) -> None:
    # Standard output is kept for the answer.
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        raise SetupError(f"could not {step}; the reason is above")


def ensure(folder: Path, lock_file: Path) -> Path:
    """The Python of an environment in `folder` that holds just what `lock_file` lists."""
    wanted = lock_file.read_bytes()
    python, receipt = folder / "bin" / "python", folder / RECEIPT
    if receipt.is_file() and receipt.read_bytes() == wanted and is_locked_python(python):
        return python
    base = base_python()
    print(f"Installing {lock_file} in {folder}", file=sys.stderr)
    if folder.exists():
        if any(folder.iterdir()) and not (folder / "pyvenv.cfg").exists():
            raise SetupError(f"{folder} is not a virtual environment. Move it, or use another name")
        receipt.unlink(missing_ok=True)
        clear(folder)
    folder.mkdir(exist_ok=True)
    (folder / "pyvenv.cfg").touch()
    run(f"create {folder}", base, "-m", "venv", folder)
    install = ["install", "--quiet", "--no-deps", "--requirement"]
    run(f"install {lock_file}", python, "-m", "pip", *install, lock_file)
    receipt.write_bytes(wanted)  # last, so that it stands for a finished install
    return python


def clear(folder: Path) -> None:
    """Empty an environment but for pyvenv.cfg, which marks it as one even if we are cut short."""
    for entry in folder.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        elif entry.name != "pyvenv.cfg":
            entry.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="the environment's folder name")
    parser.add_argument("lock_file", type=Path, help="every package, with its version")
    args = parser.parse_args()
    if not re.fullmatch(r"\w[\w-]*", args.name):
        parser.error(f"the name {args.name!r} may hold only letters, digits, - and _")
    try:
        home = environments_folder()
        home.mkdir(parents=True, exist_ok=True)
        with (home / f"{args.name}.lock").open("w") as guard:
            fcntl.flock(guard, fcntl.LOCK_EX)  # a second caller waits, then reuses
            print(ensure(home / args.name, args.lock_file))
    except (SetupError, OSError) as error:
        sys.exit(f"environment {args.name}: {error}")


if __name__ == "__main__":
    main()
