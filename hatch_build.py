"""Put the repository's own files into the wheel, so that `shardsmith init` needs no template."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleRepository(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # init then reads the checkout itself
            return
        root = Path(self.root)
        listing = runpy.run_path(str(root / "shardsmith" / "cli" / "repository.py"))
        for name in listing["repository_files"](root):
            build_data["force_include"][str(root / name)] = f"{listing['BUNDLE']}/{name}"
