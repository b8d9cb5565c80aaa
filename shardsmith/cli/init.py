"""shardsmith init DIR"""

import argparse
import shlex
import shutil
from pathlib import Path

from shardsmith.cli.repository import BUNDLE, LIBRARY, files_in, repository_files
from shardsmith.core.errors import DataError
from shardsmith.storage.fresh import fresh_folder


def add_arguments(parser: argparse.ArgumentParser, command: str) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="a folder that is new or empty")


def run(command: str, arguments: argparse.Namespace) -> int:
    home = Path(__file__).parents[2]  # site-packages, or a checkout
    root = home / BUNDLE if (home / BUNDLE).is_dir() else home
    if not (root / "dvc.yaml").is_file():
        raise DataError(
            f"{home}: this installation lacks the repository's files. Install it again."
        )
    originals = {name: root / name for name in repository_files(root)}
    originals |= {name: home / name for name in files_in(home, LIBRARY)}
    folder = arguments.folder.expanduser()
    with fresh_folder(folder) as draft:
        for name, original in originals.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, draft / name)
    print(f"{folder}: a new data repository. Next: cd {shlex.quote(str(folder))} && make shards")
    return 0
