import numpy as np
import xxhash
from hypothesis import given
from hypothesis import strategies as st

from shardsmith.storage.digests import (
    load_digests,
    look_up,
    note_of,
    store_digests,
    with_notes,
)

STAMPS = st.lists(st.integers(0, 2**64 - 1) | st.integers(0, 300))


def notes_of(stamps):
    return b"".join(note_of(stamp, b"%d" % stamp) for stamp in stamps)


@given(STAMPS, STAMPS, STAMPS, STAMPS)
def test_the_cache_gives_what_was_noted_and_kept(tmp_path_factory, first, later, others, gone):
    root = tmp_path_factory.mktemp("root")
    digests = with_notes(with_notes(load_digests(root), notes_of(first)), notes_of(later))
    assert len(digests) == len({*first, *later})
    store_digests(root, digests, np.array([*{*first, *later, *others} - {*gone}], np.uint64))
    asked, kept = [*later, *others, *first], {*first, *later} - {*gone}
    expected = [xxhash.xxh3_128_digest(b"%d" % n) if n in kept else bytes(16) for n in asked]
    assert list(look_up(load_digests(root), np.array(asked, np.uint64))) == expected
