"""What the two outputs are called and what lies beside their shards. `rows` fills the shards."""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.hashing import digest
from shardsmith.core.plan import Part, client_folder
from shardsmith.formats.huggingface.layout import CARD, DEFAULT, DICT, INFO, STATE
from shardsmith.formats.writer import Output, OutputRequest, ShardTarget, ShardWriter, WrittenShards
from shardsmith.sidecars.manifest import FileEntry

if TYPE_CHECKING:
    from shardsmith.formats.huggingface.rows import Rows

# Where the Hub's own tools cut.
_SHARD_BYTES = 500_000_000
# The config of the splits that belong to no client.
_SHARED = "shared"


@dataclass(frozen=True, kw_only=True)
class _TableOutput(Output):
    """Takes encoded images. ``rows`` has the rest of each record; parameters and source fix it."""

    takes: ClassVar[frozenset[str]] = Output.takes | {
        *("max_per_file", "max_bytes", "rename", "drop_columns")
    }

    rows: "Rows" = field(repr=False)

    @classmethod
    def for_split(cls, request: OutputRequest) -> Output:
        from shardsmith.formats.huggingface.rows import Rows

        limits = request.settings.max_per_file, request.settings.max_bytes or _SHARD_BYTES
        return cls(rows=Rows.of(request), max_records=limits[0], max_bytes=limits[1])

    @property
    def shard_overhead(self) -> int:  # type: ignore[override]
        return self.rows.shard_overhead

    def for_rows(self, rows: Ints) -> Output:
        return dataclasses.replace(self, rows=self.rows.take(rows))

    def beyond_images(self, rows: Ints) -> bytes:
        return self.rows.described(rows, self.format)

    def record_sizes(self, lengths: Ints, labels: Ints | None) -> Ints:
        return np.add(lengths, self.rows.record_overhead, dtype=np.int64)

    def open(self, shard: ShardTarget) -> ShardWriter:
        return self.rows.open(shard, self.format)

    def encoding(self) -> dict[str, Any]:
        image, label = self.rows.image_key, self.rows.label_key
        if self.rows.has_masks:
            return {"content": "segmentation", "image_key": image, "mask_key": label}
        return {"image_key": image, "label_key": label}


@dataclass(frozen=True, kw_only=True)
class ParquetOutput(_TableOutput):
    """CLIENT/SPLIT-00000-of-00001.parquet, and a card that makes each client a config."""

    format: ClassVar[str] = "parquet"
    is_streamed: ClassVar[bool] = True

    def name(self, part: Part, number: int, count: int) -> str:
        return f"{_stem(part.split, part.client)}-{number:05d}-of-{count:05d}.parquet"

    def sidecars(self, dataset: WrittenShards) -> Iterator[tuple[str, Iterator[bytes]]]:
        lines = _card(dataset, self.rows.columns)
        yield CARD, (f"{line}\n".encode() for line in lines)


@dataclass(frozen=True, kw_only=True)
class ArrowOutput(_TableOutput):
    """A dict of splits in each client's folder, and one at the root for the splits there."""

    format: ClassVar[str] = "huggingface"

    def name(self, part: Part, number: int, count: int) -> str:
        return f"{_stem(part.split, part.client)}/data-{number:05d}-of-{count:05d}.arrow"

    def sidecars(self, dataset: WrittenShards) -> Iterator[tuple[str, list[bytes]]]:
        # `datasets` needs every feature right in this file, or none: then it reads the shards'.
        kinds = [_kind(self.rows.features.get(name)) for name in self.rows.columns]
        is_sure = {"Image", "ClassLabel", "Value"}.issuperset(kinds)
        info = _json({"features": self.rows.features} if is_sure else {})
        for client, splits in _by_owner(dataset.manifest.shards).items():
            folder = "" if client is None else f"{client_folder(client)}/"
            yield folder + DICT, _json({"splits": list(splits)})
            for split, shards in splits.items():
                yield f"{folder}{split}/{INFO}", info
                yield f"{folder}{split}/{STATE}", _json(_state(split, shards))


def _kind(feature: Any) -> Any:
    return feature.get("_type") if isinstance(feature, dict) else None


def _split_name(split: str | None) -> str:
    return "validation" if split == "val" else str(split)


def _stem(split: str, client: int | None) -> str:
    return ("" if client is None else f"{client_folder(client)}/") + _split_name(split)


def _by_owner(shards: Sequence[FileEntry]) -> Mapping[int | None, Mapping[str, list[FileEntry]]]:
    owners: dict[int | None, dict[str, list[FileEntry]]] = defaultdict(lambda: defaultdict(list))
    for shard in shards:
        owners[shard.client][_split_name(shard.split)].append(shard)
    return owners


def _state(split: str, shards: Sequence[FileEntry]) -> dict[str, Any]:
    """`map` names its cache files by the fingerprint, so that must change with the content."""
    return {
        "_data_files": [{"filename": each.path.rpartition("/")[2]} for each in shards],
        "_fingerprint": _digest(shards),
        "_format_columns": None,
        "_format_kwargs": {},
        "_format_type": None,
        "_output_all_columns": False,
        "_split": split,
    }


def _digest(shards: Sequence[FileEntry]) -> str:
    return digest("".join(each.xxh3_128 for each in shards).encode())[:16]


def _json(value: Any) -> list[bytes]:
    return [json.dumps(value, indent=2).encode(), b"\n"]


def _card(dataset: WrittenShards, columns: Sequence[str]) -> Iterator[str]:
    """The lines of README.md. What users typed stands only as JSON in a code block."""
    manifest, owners = dataset.manifest, _by_owner(dataset.manifest.shards)
    clients = len(owners.keys() - {None})
    root = _SHARED if clients else DEFAULT
    configs = {root if n is None else client_folder(n): own for n, own in owners.items()}
    task = manifest.encoding.get("content", "classification")
    yield from ("---", "task_categories:", f"- image-{task}", "configs:")
    for config, splits in configs.items():
        # `load_dataset` knows its cached copy by the folder's name and this head alone. Without
        # the digest, it would go on giving the old rows after a rebuild.
        content = _digest([shard for shards in splits.values() for shard in shards])
        yield from (
            f"- config_name: {config}",
            f"  description: content {content}",
            "  data_files:",
        )
        for split, shards in splits.items():
            stem = shards[0].path.rpartition(split)[0] + split
            yield from (f"  - split: {split}", f"    path: {stem}-*.parquet")
    total = sum(each.records or 0 for each in manifest.shards)
    yield from ("---", "", f"# {total:,} images in {len(dataset.classes):,} classes", "")
    if clients:
        shared = f" `{_SHARED}` holds the splits that belong to none." * (None in owners)
        yield from (f"Each of the {clients:,} clients is a config.{shared}", "")
    yield from ("```python", "from datasets import load_dataset", "")
    yield from (f'dataset = load_dataset(PATH_OR_NAME, "{next(iter(configs))}")', "```", "")
    words = list(dict.fromkeys(split for splits in configs.values() for split in splits))
    yield from ("## Counts", "", f"| config | {' | '.join(words)} |")
    yield "| --- |" + " ---: |" * len(words)
    for config, splits in configs.items():
        counts = (sum(each.records or 0 for each in splits.get(word, ())) for word in words)
        yield f"| {config} | {' | '.join(f'{count:,}' for count in counts)} |"
    facts = {
        "parameters": {k: v for k, v in manifest.parameters.items() if v is not None},
        "source": vars(manifest.source),
        "columns": columns,
        "skipped": len(manifest.skipped),
        "dropped": len(manifest.dropped),
    }
    yield from (
        "",
        "## How it was built",
        "",
        f"By `shardsmith {manifest.pipeline}`, as follows.",
        "",
    )
    yield from ("```json", json.dumps(facts, indent=2), "```", "")
    yield "`classes.json` names the classes, `partition.json` gives each client's rows of the"
    yield "source, and `manifest.json` has every file's digest, which `shardsmith validate` checks."
    yield "The source's licence and citation still apply: add them to the copy that you publish."
