"""Whatever states a count must agree with the records, counted afresh."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from shardsmith.checks.recount import Recount, skew_of
from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, inline
from shardsmith.core.index import SPLITS
from shardsmith.formats.scan import Owner, owner_text
from shardsmith.sidecars.manifest import MANIFEST, PROVENANCE, LabelCounts
from shardsmith.sidecars.partition import FILE_NAME, PartitionFile

PAIR_LIST = "idx_id_pair.txt"

_META = "meta.json"
_SWEEP = "sweep.csv"
_REBUILD = "Rebuild the dataset."


def check_counts(found: Recount) -> None:
    if found.dataset.manifest or found.dataset.format.states_counts:
        found.checks.add("counts")
    for shard, result in found:
        if result.is_whole and shard.records not in (None, result.count):
            counts = f"holds {result.count:,} records, but is listed with {shard.records:,}"
            found.log.error("counts", shard.name, f"{counts}. Restore it, or rebuild the dataset.")
    if found.dataset.manifest:
        _check_manifest(found)
    if not found.dataset.path.is_dir():
        return
    total = sum(found.sizes.values())
    if found.origins and not found.damaged and len(found.origins.file) != total:
        counts = f"lists {len(found.origins.file):,} records, but the shards hold {total:,}"
        found.log.error("counts", PROVENANCE, f"{counts}. {_REBUILD}")
    if found.partition:
        _check_partition(found, found.partition)
    if found.dataset.format.has_shards:
        _check_meta(found)
        _check_pair_list(found)
    elif found.dataset.source is None:
        _check_sweep(found)


def compare_label_counts(found: Recount, counted: Sequence[LabelCounts], check: str) -> None:
    assert found.dataset.manifest
    if list(found.dataset.manifest.label_counts) == list(counted):
        return
    stated, held = (
        {
            (each.split, each.client): dict(zip(each.labels, each.counts, strict=True))
            for each in side
        }
        for side in (found.dataset.manifest.label_counts, counted)
    )
    for owner in {**stated, **held}:
        says, has = stated.get(owner, {}), held.get(owner, {})
        if says != has and owner not in found.damaged:
            labels = [n for n in sorted({*says, *has}) if says.get(n) != has.get(n)]
            pairs = [f"label {n} has {has.get(n, 0):,}, not {says.get(n, 0):,}" for n in labels]
            message = f"counts other labels than {_holder(found, owner)}: {inline(pairs, 5)}."
            found.log.error(check, MANIFEST, f"{message} {_REBUILD}", owner_text(owner))


def partition_names(found: Recount) -> list[str]:
    """The names of a sweep's partition files."""
    paths = found.dataset.root.glob(f"*/{FILE_NAME}")
    return sorted(f"{path.parent.name}/{FILE_NAME}" for path in paths)


def _holder(found: Recount, owner: Owner) -> str:
    names = [shard.name for shard in found.dataset.shards if shard.owner == owner]
    if any(shard.members for shard in found.dataset.shards):
        names = list(dict.fromkeys(name.rsplit("/", 2)[0] for name in names))
    return f"there are in {inline(names, 3)}" if names else "there are"


def _check_manifest(found: Recount) -> None:
    assert found.dataset.manifest
    for file in (
        found.dataset.manifest.shards if any(s.members for s in found.dataset.shards) else ()
    ):
        if file.records != 1:
            counts = f"is one record, but {MANIFEST} says {file.records:,}"
            found.log.error("counts", file.path, f"{counts}. {_REBUILD}")
    compare_label_counts(found, found.label_counts, "counts")


def _check_partition(found: Recount, partition: PartitionFile) -> None:
    manifest, sizes = found.dataset.manifest, found.sizes
    if not found.dataset.format.has_shards:
        if manifest is None:
            return
        sizes = {(each.split, each.client): sum(each.counts) for each in manifest.label_counts}
    found.checks.add("counts")
    stated = {owner: len(rows) for owner, rows in rows_by_owner(partition).items()}
    if not partition.clients:
        stated["train", None] = partition.samples - len(partition.unused) - sum(stated.values())
    for owner in {**stated, **{owner: 0 for owner in sizes if owner[1] is not None}}:
        says, has = stated.get(owner, 0), sizes.get(owner, 0)
        if says != has and owner not in found.damaged:
            holder = _holder(found, owner) if found.dataset.shards else f"{MANIFEST} counts"
            message = f"lists {says:,} samples, against {has:,} that {holder}."
            found.log.error("counts", FILE_NAME, f"{message} {_REBUILD}", owner_text(owner))
    is_comparable = manifest and not manifest.skipped and not found.damaged  # skips change the skew
    skew = found.skew
    if skew is not None and partition.noisy_labels:
        skew = skew_of([each for each in found.true_counts if each.split == "train"])
    if is_comparable and skew is not None and abs(skew - partition.skew) > 1e-4:
        message = f"gives the skew {partition.skew}, but the clients have {skew}. {_REBUILD}"
        found.log.error("counts", FILE_NAME, message)


def rows_by_owner(partition: PartitionFile) -> dict[Owner, Ints]:
    """A holdout that is empty here may be the source's own, so it is left out."""
    held: dict[Owner, Ints] = {}
    for client, lists in enumerate(zip(partition.clients, partition.tests, strict=True)):
        held["train", client], held["test", client] = lists
    holdouts = {"val": partition.val, "test": partition.test}
    return held | {(split, None): rows for split, rows in holdouts.items() if len(rows)}


def _check_meta(found: Recount) -> None:
    meta = found.read(_META, lambda text: _parse_meta(text, found.is_described))
    if meta is None:
        return
    found.checks.add("counts")
    for split in SPLITS:
        says = meta["num_examples"].get(split, 0)
        has = sum(size for (own, _), size in found.sizes.items() if own == split)
        if says != has and all(own != split for own, _ in found.damaged):
            message = f"says {says!r:.20}, against {has:,} that {_holder(found, (split, None))}."
            found.log.error("counts", _META, f"{message} {_REBUILD}", f"num_examples.{split}")
        names = [shard.name for shard in found.dataset.shards if shard.split == split]
        listed = meta.get(key := f"{split}_batch_list", names)
        listed = [str(name).rpartition("/")[2] for name in listed] if type(listed) is list else []
        if differ := sorted({name.rpartition("/")[2] for name in names} ^ set(listed)):
            message = f"disagrees with the shards about {inline(differ, 5)}. {_REBUILD}"
            found.log.error("counts", _META, message, key)


def _parse_meta(text: bytes, is_ours: bool) -> dict[str, Any] | None:
    try:
        meta = json.loads(text)
    except (RecursionError, ValueError) as fault:
        if not is_ours:
            return None
        raise DataError(f"is not JSON ({fault}). {_REBUILD}") from None
    if isinstance(meta, dict) and isinstance(meta.get("num_examples"), dict):
        return meta
    if is_ours:
        raise DataError(f"has no num_examples for each split. {_REBUILD}")
    return None


def _check_pair_list(found: Recount) -> None:
    text = found.read(PAIR_LIST, bytes)
    if text is None or len(found.results) != 1 or found.damaged:
        return
    ((shard, result),) = found
    if result.positions is None or result.labels is None:
        return
    pairs = zip(result.positions.tolist(), result.labels.tolist(), strict=True)
    due = [b"idx id", *(b"%d %d" % pair for pair in pairs)]
    lines = [line.strip() for line in text.strip().splitlines()]
    if len(lines) != len(due):
        counts = f"lists {len(lines) - 1:,} images, but {shard.name} holds {result.count:,}"
        found.log.error("counts", PAIR_LIST, f"{counts}. {_REBUILD}")
    elif lines != due:
        for number, (line, right) in enumerate(zip(lines, due, strict=True), start=1):
            if line != right:
                texts = [each[:40].decode(errors="replace") for each in (line, right)]
                message = f"has {texts[0]!r}, but {shard.name} makes it {texts[1]!r}. {_REBUILD}"
                found.log.error("counts", PAIR_LIST, message, f"line {number}")


def _check_sweep(found: Recount) -> None:
    table = found.read(_SWEEP, lambda data: data.decode(errors="replace").splitlines()[1:])
    if table is None:
        return
    found.checks |= {"counts", "leakage"}  # a partition that places a sample twice does not parse
    rows = {f"{line.partition(',')[0]}/{FILE_NAME}": line.split(",")[3:] for line in table}
    names = partition_names(found)
    for name in sorted(set(rows) ^ set(names)):
        state = "is missing, but has a row" if name in rows else "has no row"
        found.log.error("counts", name, f"{state} in {_SWEEP}. {_REBUILD}")
    for name in names:
        if (partition := found.partition_at(name)) and name in rows:
            sizes = partition.clients.sizes.tolist() or [0]
            middle = (min(sizes), f"{np.median(sizes):.15g}", max(sizes))
            due = list(map(str, (len(partition.clients), partition.skew, *middle, partition.moved)))
            if rows[name] != due:
                figures = f"has {','.join(rows[name]):.80}, but {name} makes it {','.join(due)}"
                found.log.error("counts", _SWEEP, f"{figures}. {_REBUILD}", name.split("/")[0])
