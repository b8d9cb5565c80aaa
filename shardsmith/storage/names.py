"""Look up and compare millions of names, at eight bytes each."""

import unicodedata
from collections.abc import Iterable

import numpy as np
import xxhash

from shardsmith.core.arrays import Ints


def portable(name: str) -> str:
    """One spelling of a relative path, whether Windows, macOS or Linux wrote it."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def key_of(name: str) -> int:
    return xxhash.xxh3_64_intdigest(name.encode(errors="surrogatepass"))


def keys_of(names: Iterable[str]) -> Ints:
    return np.fromiter(map(key_of, names), np.uint64)


class NameIndex:
    """Where each key stands in an array of keys."""

    def __init__(self, keys: Ints) -> None:
        self._order = np.argsort(keys, kind="stable")
        self._sorted = keys[self._order]

    def find(self, keys: Ints, occurrence: int = 0) -> Ints:
        """The place of each key's first, or a later, occurrence; -1 where there is none."""
        if not len(self._sorted):
            return np.full(len(keys), -1)
        at = np.searchsorted(self._sorted, keys) + occurrence
        is_found = (at < len(self._sorted)) & (self._sorted.take(at, mode="clip") == keys)
        return np.where(is_found, self._order.take(at, mode="clip"), -1)

    def first_repeat(self, keys: Ints) -> tuple[int, int] | None:
        """The first of ``keys`` that occurs twice: its two places."""
        again = self.find(keys, 1)
        if not len(repeated := np.flatnonzero(again >= 0)[:1]):
            return None
        return int(self.find(keys[repeated])[0]), int(again[repeated][0])
