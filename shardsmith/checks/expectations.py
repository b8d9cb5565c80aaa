"""A team's own rules for its data: reading them, and holding a dataset against them."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.checks.copies import Samples
from shardsmith.checks.diff import Diff
from shardsmith.checks.findings import EXPECTATIONS, DatasetResult, Finding, error
from shardsmith.checks.recount import Recount
from shardsmith.core.coerce import coerce
from shardsmith.core.errors import LISTED_AT_MOST, DataError, UsageError, inline
from shardsmith.core.params import Check, Params, at_least, option, options_of
from shardsmith.core.progress import counted
from shardsmith.storage.text import read_text

# For each rule whose figure a dataset has: how the rule is broken, or None if it holds.
Verdicts = Iterator[tuple[str, str | None]]


# Else 5, meant as 5%, would let any change pass.
_SHARE = Check(lambda value: 0 <= value <= 1, "a share from 0 to 1, such as 0.05")


def _rule(needs: str, lowest: int = 0) -> Any:
    """In place of a help text, a rule has what a dataset needs for it to be checked."""
    return option(None, needs, at_least(lowest))


@dataclass(frozen=True, kw_only=True)
class Expectations(Params):
    """The keys of ``expect``. None is no rule."""

    min_per_class: int | None = _rule("a class for each training sample")
    min_per_client: int | None = _rule("clients")
    max_imbalance: float | None = _rule("a class for each training sample", 1)
    classes: int | None = _rule("classes", 1)
    min_side: int | None = _rule("images", 1)
    max_side: int | None = _rule("images", 1)
    max_duplicates: int | None = _rule("images")
    max_near_duplicates: int | None = _rule("images")
    max_label_conflicts: int | None = _rule("images")
    max_moved: int | None = _rule("a manifest and no damage")
    max_change: float | None = option(None, "a manifest and no damage", _SHARE)

    def check_together(self) -> None:
        if self.min_side and self.max_side and self.min_side > self.max_side:
            raise UsageError(f"min_side {self.min_side} is over max_side {self.max_side}.")

    @property
    def rules(self) -> dict[str, Any]:
        return {key: limit for key, limit in self.recorded().items() if limit is not None}

    def require_baseline(self, baseline: object, fix: str) -> None:
        """Refuse a rule about change if there is nothing to compare with."""
        if baseline is None and (keys := self.rules.keys() & {"max_moved", "max_change"}):
            raise UsageError(f"{min(keys)} compares with an earlier version. {fix}")

    @classmethod
    def of(cls, given: Any) -> "Expectations":
        """From a mapping, the path of a YAML file that holds one, or None for no rules."""
        is_file = isinstance(given, str | os.PathLike)
        where = coerce("expect", given, Path) if is_file else "expect"
        try:
            values = _read(Path(where)) if is_file else {} if given is None else given
            if not isinstance(values, Mapping):
                raise UsageError("must map rules to numbers, as in `min_per_class: 10`.")
            if blank := [key for key, limit in values.items() if limit in (None, "")]:
                raise UsageError(f"{blank[0]} has no number. Give one, or remove the rule.")
            return cls.parse(values)
        except UsageError as fault:
            raise UsageError(f"{where}: {fault}") from None
        except DataError as fault:
            raise UsageError(str(fault)) from None


def _read(path: Path) -> dict[str, str] | None:
    """Values stay text, since YAML 1.1 reads 010 as 8. None unless the file is a flat mapping."""
    import yaml

    try:
        node = yaml.compose(read_text(path).replace("\N{NO-BREAK SPACE}", " "), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as fault:
        mark, problem = getattr(fault, "problem_mark", None), getattr(fault, "problem", fault)
        place = f" at line {mark.line + 1}" if mark else ""
        raise UsageError(
            f"is not YAML{place} ({problem}). Write one `rule: number` to a line, without tabs."
        ) from None
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    if len(pairs) == 1 and pairs[0][0].value == "expect":  # as copied from params.yaml
        pairs = pairs[0][1].value if isinstance(pairs[0][1], yaml.MappingNode) else []
    values: dict[str, str] = {}
    for key, value in pairs:
        if not (isinstance(key, yaml.ScalarNode) and isinstance(value, yaml.ScalarNode)):
            return None
        if key.value in values:
            raise UsageError(f"{key.value} is given twice. Keep one.")
        values[key.value] = value.value
    return values or None


def judge(
    expect: Expectations, found: Recount, result: DatasetResult, diff: Diff | None
) -> dict[str, Finding | None]:
    """Each rule that this dataset can be held against, with an error if it breaks it."""
    verdicts = [*_sizes(expect, result), *_sides(expect, found), *_copies(expect, result)]
    verdicts += _changes(expect, diff) if diff else ()
    return {key: _broken(expect, key, fault) if fault else None for key, fault in verdicts}


def unjudged(expect: Expectations, judged: set[str]) -> list[Finding]:
    """A rule that fits no dataset must not seem to hold."""
    return [
        _broken(expect, each.name, f"cannot be checked, since it needs a dataset with {each.help}")
        for each in options_of(Expectations)
        if each.name in expect.rules.keys() - judged
    ]


def _broken(expect: Expectations, key: str, fault: str) -> Finding:
    return error(EXPECTATIONS, ".", f"{fault}.", f"{key} {expect.rules[key]:.15g}")


def _sizes(expect: Expectations, result: DatasetResult) -> Verdicts:
    classes, clients = result.class_sizes, result.client_sizes
    if classes and expect.min_per_class is not None:
        yield "min_per_class", _too_few(classes, expect.min_per_class, "class has", "classes have")
    if clients and expect.min_per_client is not None:
        named = {f"client {client}": size for client, size in clients.items()}
        yield "min_per_client", _too_few(named, expect.min_per_client, "client has", "clients have")
    if classes and expect.max_imbalance is not None:
        small, large = (pick(classes, key=classes.__getitem__) for pick in (min, max))
        ratio = classes[large] / classes[small] if classes[small] else float("inf")
        fault = f"{large} has {classes[large]:,} training samples, and {small} {classes[small]:,}"
        yield "max_imbalance", fault if ratio > expect.max_imbalance else None
    if result.classes and expect.classes is not None:
        fault = f"there {'is' if result.classes == 1 else 'are'} {result.classes:,}"
        fault += f": {inline(list(classes))}" * bool(classes)
        yield "classes", fault if result.classes != expect.classes else None


def _too_few(sizes: Mapping[str, int], least: int, one: str, many: str) -> str | None:
    smallest_first = sorted(sizes, key=sizes.__getitem__)
    few = [f"{name} ({sizes[name]:,})" for name in smallest_first if sizes[name] < least]
    return f"{counted(len(few), one, many)} fewer training samples: {inline(few)}" if few else None


def _sides(expect: Expectations, found: Recount) -> Verdicts:
    read = [each for each in found.results if each.image_hashes is not None]  # as in Samples
    measured = [each.sides for each in read if each.sides is not None]
    if not any(each.any() for each in measured):
        return
    sides = np.concatenate(measured)
    shorter, longer = sides.min(axis=1), sides.max(axis=1)
    for key, word, is_wrong in (
        ("min_side", "shorter", (shorter > 0) & (shorter < (expect.min_side or 0))),
        ("max_side", "longer", longer > (expect.max_side or np.inf)),
    ):
        fault, rows = None, np.flatnonzero(is_wrong)
        if len(rows):
            samples = Samples(found)
            named = [
                f"{samples.sample(row).name} ({sides[row, 0]} x {sides[row, 1]})"
                for row in rows[:LISTED_AT_MOST].tolist()
            ]
            images = counted(len(rows), "image has", "images have")
            fault = f"{images} a {word} side: {_first_of(named, len(rows))}"
        if key in expect.rules:
            yield key, fault


def _copies(expect: Expectations, result: DatasetResult) -> Verdicts:
    """Identical images count as near ones too, or a rule against near ones would let them pass."""
    exact, near = result.duplicates, result.near_duplicates
    alike = None if exact is None or near is None else exact + near
    across, conflicts = "of {} images across splits", "of identical images whose labels disagree"
    for check, count, noun, what in (
        ("duplicates", exact, "pair", across.format("identical")),
        ("near_duplicates", alike, "pair", across.format("identical or near")),
        ("label_conflicts", result.label_conflicts, "group", conflicts),
    ):
        limit = expect.rules.get(f"max_{check}")
        if limit is not None and count is not None:
            # The first pairs are named here, since the warning may be far down a long summary.
            named = [
                f"{each.first.name} and {each.second.name}"
                for each in result.pairs
                if each.check in (check, check.removeprefix("near_"))
            ]
            fault = f"has {counted(count, noun)} {what}: {_first_of(named, count)}"
            yield f"max_{check}", fault if count > limit else None


def _changes(expect: Expectations, diff: Diff) -> Verdicts:
    if expect.max_moved is not None:
        fault = (
            f"{counted(len(diff.moved_split), 'sample')} changed split: {inline(diff.moved_split)}"
        )
        yield "max_moved", fault if len(diff.moved_split) > expect.max_moved else None
    if expect.max_change is not None:
        old, new = diff.samples
        share = abs(new - old) / max(old, 1)
        fault = f"the samples went from {old:,} to {new:,}, which is a change of {share:.3g}"
        yield "max_change", fault if share > expect.max_change else None


def _first_of(named: list[str], count: int) -> str:
    return "; ".join(named) + f"; and {count - len(named):,} more" * (count > len(named))
