"""The table of records by client and class that every chart is drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.policy.skew import skew, skew_of_counts
from shardsmith.report.words import CLASS, Noun, clipped
from shardsmith.sidecars.manifest import ClassEntry, LabelCounts

_SHUFFLED_AT_MOST = 10_000_000


class ClassNames:
    """Tells classes apart and names them, also where labels restart on each client."""

    def __init__(self, entries: Sequence[ClassEntry], noun: Noun = CLASS) -> None:
        self.noun = noun
        self._entries = {(each.client, each.label): each for each in entries}

    @property
    def shared_labels(self) -> list[int]:
        """The declared labels that mean the same on every client."""
        return [label for client, label in self._entries if client is None]

    def key(self, client: int | None, label: int) -> tuple[str, int | str]:
        entry = None if client is None else self._entries.get((client, label))
        return ("source", entry.source) if entry else ("label", label)

    def name(self, client: int | None, label: int) -> str:
        entry = self._entries.get((client, label)) or self._entries.get((None, label))
        if entry is None:
            return str(label)
        is_telling = isinstance(entry.source, str) or entry.client is not None or self.noun != CLASS
        return entry.name or str(entry.source if is_telling else label)


@dataclass(frozen=True)
class ClassCounts:
    """``rows[row[i]]`` has ``count[i]`` records of the class ``columns[column[i]]``."""

    holder: str  # "client", with only the training records counted; or "split"
    rows: list[str]
    columns: list[str]
    row: Ints
    column: Ints
    count: Ints
    values: Sequence[str] = ()  # for each client, what it stands for, such as a hospital

    @property
    def row_names(self) -> list[str]:
        """Each client's value, with its number where several share one; else just ``rows``."""
        if not self.values:
            return self.rows
        if len(set(self.values)) == len(self.values):
            return list(self.values)
        pairs = zip(self.values, self.rows, strict=True)
        return [f"{clipped(value, 60)} ({row})" for value, row in pairs]

    @property
    def skew(self) -> float:
        return skew_of_counts(self.row, self.column, self.count)

    def binned(self, rows_each: int = 1, columns_each: int = 1) -> Ints:
        """The dense table, with runs of rows and of columns added up."""
        shape = (-(-len(self.rows) // rows_each), -(-len(self.columns) // columns_each))
        cells = np.zeros(shape, np.int64)
        np.add.at(cells, (self.row // rows_each, self.column // columns_each), self.count)
        return cells

    @property
    def row_totals(self) -> Ints:
        return self.binned(1, len(self.columns)).ravel()

    @property
    def column_totals(self) -> Ints:
        return self.binned(len(self.rows), 1).ravel()

    def shuffled_skew(self) -> float | None:
        """The skew of one random assignment to clients of these sizes: what chance alone gives."""
        if self.count.sum() > _SHUFFLED_AT_MOST:
            return None
        labels = np.random.RandomState(0).permutation(np.repeat(self.column, self.count))
        return skew(np.repeat(self.row, self.count), labels)


def count_classes(
    counts: Sequence[LabelCounts], names: ClassNames, client_values: Sequence[Sequence[str]] = ()
) -> ClassCounts | None:
    """Tabulate by client if there are clients, else by split. None if no record has a label.

    ``client_values`` are those of partition.json.
    """
    of_clients = {n.client: n for n in counts if n.client is not None and n.split == "train"}
    parts = [of_clients[client] for client in sorted(of_clients)] or list(counts)
    owners = [str(part.client) if of_clients else part.split for part in parts]
    rows = {owner: place for place, owner in enumerate(dict.fromkeys(owners))}
    found: dict[tuple[str, int | str], tuple[int, str]] = {}
    column, order = [], []
    for part in parts:
        for label in part.labels:
            key = names.key(part.client, label)
            if key not in found:
                found[key] = (len(found), names.name(part.client, label))
                order.append((part.client or 0, label) if key[0] == "source" else (-1, label))
            column.append(found[key][0])
    if not found:
        return None
    for label in names.shared_labels:  # a class that no client got is an empty column
        if (key := names.key(None, label)) not in found:
            found[key] = (len(found), names.name(None, label))
            order.append((-1, label))
    has_values = of_clients and max(of_clients) < len(client_values)
    ranked = sorted(range(len(order)), key=order.__getitem__)
    columns = [name for _, name in found.values()]
    return ClassCounts(
        "client" if of_clients else "split",
        list(rows),
        [columns[place] for place in ranked],
        np.repeat([rows[owner] for owner in owners], [len(part.labels) for part in parts]),
        np.argsort(ranked)[column],
        np.array([count for part in parts for count in part.counts], np.int64),
        [", ".join(client_values[client]) for client in sorted(of_clients)] if has_values else (),
    )
