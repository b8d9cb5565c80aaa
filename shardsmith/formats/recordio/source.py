"""Until `face` imports it from `format`."""

from shardsmith.formats.recordio.format import open_recordio

__all__ = ["open_recordio"]
