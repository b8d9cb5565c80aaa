"""Dirichlet draws as sparse counts, without ever holding a row of shares.

Under a symmetric Dirichlet, the share of the first m of n parts is Beta(m * alpha, (n - m) *
alpha), and the shares within either side are again Dirichlet. So halve the parts again and again,
and follow only the halves that hold an item. That costs at most items * log(parts), not rows *
parts. `RandomState.beta` turns to logarithms where its terms underflow, so a tiny alpha is safe.
"""

import numpy as np

from shardsmith.core.arrays import Ints, windows
from shardsmith.policy.schemes.counting import compact
from shardsmith.policy.schemes.request import Cells

_ITEMS_AT_ONCE = 2**17
_OFFSET_STEPS = 2**20  # few enough that offset + total is exact


def dirichlet_counts(totals: Ints, parts: int, alpha: float, rng: np.random.RandomState) -> Cells:
    """Divide each row's total among ``parts`` columns by its own Dirichlet(alpha) draw.

    A count is its exact share rounded up or down, and on average equals it.
    """
    found = []
    for start, stop in windows(np.minimum(totals, parts), _ITEMS_AT_ONCE):
        cells = _halve(totals[start:stop], parts, alpha, rng)
        found.append(cells._replace(rows=compact(cells.rows + start)))
    return Cells.joined(found)


def _halve(totals: Ints, parts: int, alpha: float, rng: np.random.RandomState) -> Cells:
    # A span is the parts from `first`, `width` of them. It holds the whole numbers in (low, high].
    rows = np.arange(len(totals))
    first, width = np.zeros_like(rows), np.full_like(rows, parts)
    low = np.floor(rng.random_sample(len(rows)) * _OFFSET_STEPS) / _OFFSET_STEPS
    high = low + totals
    found = []
    while True:
        counts = high.astype(np.int64) - low.astype(np.int64)
        done = np.flatnonzero((counts > 0) & (width == 1))
        found.append(Cells(rows, first, counts).take(done))
        wide = np.flatnonzero((counts > 0) & (width > 1))
        if not len(wide):
            return Cells.joined(found)
        rows, first, width, low, high = rows[wide], first[wide], width[wide], low[wide], high[wide]
        left = width // 2
        share = rng.beta(left * alpha, (width - left) * alpha)
        middle = np.minimum(low + (high - low) * share, high)
        rows = np.concatenate([rows, rows])
        first, width = np.concatenate([first, first + left]), np.concatenate([left, width - left])
        low, high = np.concatenate([low, middle]), np.concatenate([middle, high])
