"""Going away: import from storage.identity."""

from shardsmith.storage.identity import combined, fingerprint

__all__ = ["combined", "fingerprint"]
