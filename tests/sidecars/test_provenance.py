import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardsmith.core.errors import DataError
from shardsmith.core.index import Origins
from shardsmith.sidecars.provenance import parse_provenance, provenance_bytes

PLACES = [("a\nb", 5), ("é\udcff", 2**40), ("é\udcff", 0), ("c", 1)]
ORIGINS = Origins(["a\nb", "é\udcff", "c"], np.array([0, 1, 1, 2]), np.array([5, 2**40, 0, 1]))


@given(st.lists(st.integers(0, 3)))
def test_round_trip_names_only_the_files_used(rows):
    found = parse_provenance(b"".join(provenance_bytes(ORIGINS, np.array(rows, np.int64))))
    places = zip(found.file.tolist(), found.position.tolist(), strict=True)
    assert [(found.names[file], at) for file, at in places] == [PLACES[row] for row in rows]
    assert set(found.names) == {PLACES[row][0] for row in rows}


def test_every_cut_is_noticed():
    content = b"".join(provenance_bytes(ORIGINS, np.arange(4)))
    for length in range(len(content)):
        with pytest.raises(DataError, match="damaged"):
            parse_provenance(content[:length])
