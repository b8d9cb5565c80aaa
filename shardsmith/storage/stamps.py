"""Going away: import from storage.identity."""

from shardsmith.storage.identity import changed, is_settled
from shardsmith.storage.identity import require_signature as require_stamp

__all__ = ["changed", "is_settled", "require_stamp"]
