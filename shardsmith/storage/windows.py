"""Going away: import from storage.streams."""

from shardsmith.storage.streams import Window, open_window

__all__ = ["Window", "open_window"]
