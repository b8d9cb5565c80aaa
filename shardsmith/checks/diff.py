"""Pin one version of a dataset, and say how another differs from it."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from shardsmith.checks.findings import printable
from shardsmith.checks.summary import code
from shardsmith.core.coerce import StrPath, coerce
from shardsmith.core.errors import inline
from shardsmith.core.parallel import Pool
from shardsmith.core.runtime import Runtime
from shardsmith.core.saving import save_file
from shardsmith.engine.pins import read_pin
from shardsmith.engine.target import require_own_file
from shardsmith.formats.scan import owner_text
from shardsmith.sidecars.pin import PIN_MARK, Pin, Sample, class_identities, match, pin_text

__all__ = ["Diff", "diff", "pin"]

_KINDS = ("added", "removed", "relabelled", "moved_split", "moved_client")
_NAMED_IN_TEXT = 5
_ROWS_IN_MARKDOWN = 50


class Change(NamedTuple):
    """A sample, with its class, split, client or place before and after. None is for absent."""

    name: str
    old: int | str | None
    new: int | str | None

    def __str__(self) -> str:
        sides = [str(side) for side in (self.old, self.new) if side is not None]
        return f"{self.name} ({' -> '.join(sides)})"


@dataclass(frozen=True)
class Diff:
    """``samples`` and each value of ``classes`` are a count before and a count after.

    ``classes`` has only those whose samples changed. ``shards`` are the new dataset's shards
    whose bytes the old one lacks, and ``same_shards`` counts the others.
    """

    samples: tuple[int, int]
    added: list[Change]
    removed: list[Change]
    relabelled: list[Change]
    moved_split: list[Change]
    moved_client: list[Change]
    classes: dict[str, tuple[int, int]]
    shards: list[str]
    same_shards: int

    @property
    def counts(self) -> dict[str, int]:
        """How many samples each kind of change has."""
        return {kind: len(getattr(self, kind)) for kind in _KINDS}

    def to_json(self) -> str:
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        changes = {kind: [each._asdict() for each in fields.pop(kind)] for kind in _KINDS}
        return json.dumps({**self.counts, **fields, "changes": changes}, indent=1) + "\n"

    def to_markdown(self) -> str:
        """Without a title, so that it can stand under any."""
        lines = [self._headline(), "", *_table(("change", "samples"), list(self.counts.items()))]
        lists: dict[str, tuple[Sequence[str], Sequence[Sequence[Any]]]] = {
            **{kind: (("sample", "before", "after"), getattr(self, kind)) for kind in _KINDS},
            "classes": (("class", "before", "after"), [(k, *v) for k, v in self.classes.items()]),
            "shards that differ": (("shard",), [(name,) for name in self.shards]),
        }
        for title, (header, rows) in lists.items():
            if rows:
                lines += ["", f"<details><summary>{title}: {len(rows):,}</summary>", ""]
                lines += [*_table(header, rows), "", "</details>"]
        return "\n".join(lines) + "\n"

    def __str__(self) -> str:
        classes = [f"{name} {old:,} -> {new:,}" for name, (old, new) in self.classes.items()]
        lists = {kind: getattr(self, kind) for kind in _KINDS}
        lines = (
            f"{title:<13}{len(items):>8,}  {inline(items, _NAMED_IN_TEXT)}".rstrip()
            for title, items in {**lists, "classes": classes, "shards": self.shards}.items()
        )
        return "\n".join([self._headline(), *map(printable, lines)])

    def _headline(self) -> str:
        line = "Samples: {:,} before, {:,} after.".format(*self.samples)
        if total := len(self.shards) + self.same_shards:
            line += f" Shards that differ: {len(self.shards):,} of {total:,}."
        return line


def pin(dataset: StrPath, file: StrPath, **runtime: Any) -> int:
    """Write a dataset's pin file, and return how many samples it has."""
    folder, path = coerce("dataset", dataset, Path), coerce("file", file, Path)
    require_own_file(path, "pin file", PIN_MARK)
    with Pool(Runtime.parse(runtime)) as pool:
        pinned = read_pin(folder, pool)
    save_file(path, b"".join(pin_text(pinned)))
    return len(pinned.samples)


def diff(old: StrPath, new: StrPath, **runtime: Any) -> Diff:
    """Compare two versions. Each is a dataset or a pin file."""
    with Pool(Runtime.parse(runtime)) as pool:
        before, after = (read_pin(coerce("path", each, Path), pool) for each in (old, new))
    return compare(before, after)


def compare(old: Pin, new: Pin) -> Diff:
    """Compare two pins. A sample that changed its split is not counted again for its client."""
    identities = class_identities(old.classes, new.classes)
    (olds, old_classes), (news, new_classes) = map(_distinct, (old, new), identities)
    places = match(olds, [each[:2] for each in news]).tolist()
    changes: dict[str, list[Change]] = {kind: [] for kind in _KINDS}
    touched: set[int | str | None] = set()
    for now, is_of, place in zip(news, new_classes, places, strict=True):
        if place < 0:
            changes["added"].append(Change(now.name, None, _place(now)))
            touched.add(is_of)
            continue
        then, was_of = olds[place], old_classes[place]
        if was_of != is_of:
            changes["relabelled"].append(Change(now.name, was_of, is_of))
            touched |= {was_of, is_of}
        # Between the root's test split and a client's, a sample changes only its client.
        if then.split != now.split:
            changes["moved_split"].append(Change(now.name, then.split, now.split))
        elif then.client != now.client:
            changes["moved_client"].append(Change(now.name, then.client, now.client))
    for place in set(range(len(olds))) - set(places):
        changes["removed"].append(Change(olds[place].name, _place(olds[place]), None))
        touched.add(old_classes[place])
    sizes = Counter(old_classes), Counter(new_classes)
    known = {shard.files[0].xxh3_128 for shard in old.shards if shard.files}
    shards = [shard.files[0] for shard in new.shards if shard.files]
    differing = [shard.path for shard in shards if shard.xxh3_128 not in known]
    return Diff(
        samples=(len(olds), len(news)),
        **{kind: sorted(each, key=lambda change: change.name) for kind, each in changes.items()},
        classes={str(n): (sizes[0][n], sizes[1][n]) for n in sorted(touched - {None}, key=str)},
        shards=differing,
        same_shards=len(shards) - len(differing),
    )


def _distinct(
    version: Pin, identities: list[int | str]
) -> tuple[list[Sample], list[int | str | None]]:
    """The samples, less the root's copy of each that was dealt to a client, and their classes."""
    dealt = {s.name for s in version.samples if s.split == "test" and s.client is not None}
    samples = [s for s in version.samples if s.client is not None or s.name not in dealt]
    labels = [(each.client, each.label) for each in version.classes]
    known = dict(zip(labels, identities, strict=True))
    return samples, [known.get((s.client, s.label), known.get((None, s.label))) for s in samples]


def _place(sample: Sample) -> str:
    return owner_text((sample.split, sample.client))


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> Iterator[str]:
    yield f"| {' | '.join(header)} |"
    yield "|" + " --- |" * len(header)
    for row in rows[:_ROWS_IN_MARKDOWN]:
        cells = (code(n) if isinstance(n, str) else "" if n is None else str(n) for n in row)
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
    if len(rows) > _ROWS_IN_MARKDOWN:
        yield f"| and {len(rows) - _ROWS_IN_MARKDOWN:,} more |" + " |" * (len(header) - 1)
