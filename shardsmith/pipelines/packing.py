"""The layout that `segmentation` and `pack_tfrecords` share: numbered files, and meta.json."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import UsageError
from shardsmith.core.index import SPLITS
from shardsmith.core.params import SEED, SHARE, at_least, option, require_training_share
from shardsmith.core.plan import Part, Plan
from shardsmith.engine.job import BuildParams, Written

META = "meta.json"

_OWN_KEYS = ("num_examples", *(f"{split}_batch_list" for split in SPLITS))


@dataclass(frozen=True, kw_only=True)
class PackParams(BuildParams):
    val: float = option(0.05, "the share of the items for validation", SHARE)
    test: float = option(0.0, "the share of the items for testing", SHARE)
    max_per_file: int = option(3000, "records in each file", at_least(1))
    seed: int = option(0, "the seed of the shuffle", SEED)
    compression: Literal["none", "gzip"] = option("none", "of each file as a whole")
    meta: dict[str, Any] | None = option(
        None, "more entries for meta.json; may be repeated", metavar="KEY=VALUE"
    )

    def check_together(self) -> None:
        require_training_share(self.val, self.test)
        self.check_meta()

    def check_meta(self, *more_keys: str) -> None:
        """Refuse entries that are no JSON, or whose keys the build fills in."""
        if taken := [key for key in (*_OWN_KEYS, *more_keys) if key in (self.meta or {})]:
            raise UsageError(f"meta has {taken[0]}, which the build fills in. Use another key.")
        try:
            json.dumps(self.meta, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise UsageError(f"meta cannot be written as JSON ({error}). Make it text.") from None


def plan_of(rows: Mapping[str, Ints]) -> Plan:
    return Plan.of(
        [Part(split, split) for split in SPLITS], [rows[split] for split in SPLITS], None
    )


def meta_text(written: Written, entries: Mapping[str, Any]) -> list[bytes]:
    """meta.json, with the counts really written."""
    shards = {
        split: [file for file in written.files if file.split == split and file.records]
        for split in SPLITS
    }
    meta = {
        "num_examples": {split: sum(f.records or 0 for f in shards[split]) for split in SPLITS},
        **{f"{split}_batch_list": [file.path for file in shards[split]] for split in SPLITS},
        **dict(sorted(entries.items())),
    }
    return [json.dumps(meta, indent=2, ensure_ascii=False).encode(errors="backslashreplace"), b"\n"]
