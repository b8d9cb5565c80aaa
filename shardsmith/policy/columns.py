"""A column of per-sample values, as text from a CSV or as numbers."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shardsmith.core.arrays import Floats, Ints
from shardsmith.core.errors import DataError, UsageError

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True, eq=False)
class Column:
    """The distinct values in order (by number if all are numbers), and each sample's place."""

    name: str
    values: NDArray[Any]
    as_numbers: Floats  # of values; NaN for a word
    places: Ints

    def numbers(self) -> Floats:
        """Each sample's value as a number."""
        if (bad := ~np.isfinite(self.as_numbers)).any():
            raise DataError(
                f"column {self.name} holds '{self.values[bad.argmax()]}', but must hold only "
                "numbers, such as 0.5. Correct it, or use partition natural."
            )
        return self.as_numbers[self.places]


def column_of(name: str, values: ArrayLike | None, samples: int, rows: Ints) -> Column:
    """The ``rows`` of a column that must have a value for each of ``samples``."""
    is_text = isinstance(values, list) and set(map(type, values)) == {str}
    whole = np.asarray(values, object if is_text else None)  # not a copy of each string
    if whole.shape != (samples,):
        found = "no values" if values is None else f"the shape {whole.shape}"
        raise UsageError(f"column {name} has {found}. Give one for each of {samples:,} samples.")
    if whole.dtype.kind in "biuf":
        distinct, places = np.unique(whole[rows], return_inverse=True)
        column = Column(name, distinct, distinct.astype(np.float64), places)
        blank = np.isnan(column.as_numbers)
    else:
        column = _from_text(name, [str(value) for value in whole[rows].tolist()])
        blank = column.values == ""
    if len(empty := rows[blank[column.places]]):
        raise DataError(
            f"column {name} is empty for {len(empty):,} of {len(rows):,} samples, first for "
            f"sample {empty[0]}. Fill it in."
        )
    return column


def _from_text(name: str, cells: list[str]) -> Column:
    seen: dict[str, int] = {}
    places = np.fromiter((seen.setdefault(cell, len(seen)) for cell in cells), np.int64)
    values, numbers = np.array(list(seen), object), np.array(_numbers(list(seen)))
    order = np.argsort(values if np.isnan(numbers).any() else numbers, kind="stable")
    if (np.diff(numbers[order]) == 0).any() and not np.isnan(numbers).any():  # such as 1 and 01
        order = np.argsort(values, kind="stable")
        order = order[np.argsort(numbers[order], kind="stable")]
    return Column(name, values[order], numbers[order], np.argsort(order)[places])


def _numbers(cells: list[str]) -> list[float]:
    """A comma is a decimal one only where it cannot separate thousands, and no cell has a point."""
    if not any("." in cell or _THOUSANDS.fullmatch(cell) for cell in cells):
        cells = [cell.replace(",", ".") for cell in cells]
    return list(map(_number, cells))


def _number(text: str) -> float:
    """NaN for what is no finite number. Python alone would read 1_2 as 12."""
    try:
        number = float(text)
    except ValueError:
        return math.nan
    return number if math.isfinite(number) and "_" not in text else math.nan
