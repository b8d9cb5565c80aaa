"""Going away: import from core.filetypes."""

from shardsmith.core.filetypes import is_ignored as is_litter
from shardsmith.core.filetypes import is_system_file as is_system_litter

__all__ = ["is_litter", "is_system_litter"]
