"""Going away: import from storage.files."""

from shardsmith.storage.files import Blocks

__all__ = ["Blocks"]
