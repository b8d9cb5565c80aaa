"""Put the files of a data repository into the wheel, for `shardsmith init`."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleRepository(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # init then reads the checkout itself
            return
        root = Path(self.root)
        listing = runpy.run_path(str(root / "shardsmith" / "repository" / "files.py"))
        for name in listing["template_names"](root):
            build_data["force_include"][str(root / name)] = f"{listing['BUNDLE']}/{name}"
