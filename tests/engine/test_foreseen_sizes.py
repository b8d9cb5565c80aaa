"""A file that is cut by size is written once only if its records' sizes are foreseen exactly."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardsmith.engine.sink import Batch
from shardsmith.formats.tfrecord.writer import TFRecordSink
from shardsmith.formats.webdataset.writer import WebDatasetSink
from shardsmith.pipelines.split import split
from tests.support.files import put
from tests.support.trees import flat

# Around the lengths at which a tar block fills, or a varint grows.
LENGTHS = st.one_of(*(st.integers(edge - 70, edge + 2) for edge in (128, 512, 16384, 2**21)))


@pytest.mark.parametrize("sink", [TFRecordSink(), WebDatasetSink()], ids=lambda sink: sink.format)
@given(
    st.lists(
        st.tuples(LENGTHS, st.sampled_from([0, 127, 128, 2**14, 2**40])), min_size=1, max_size=4
    )
)
def test_foreseen_sizes_are_those_that_are_encoded(sink, records):
    lengths, labels = np.array(records).T
    images = [b"\xff\xd8\xff".ljust(length) for length in lengths]
    pieces, sizes = sink.encode(Batch(images, labels, np.arange(len(records)), 0))
    assert sink.encoded_sizes(lengths, labels).tolist() == sizes.tolist()
    assert sizes.sum() == len(b"".join(pieces))


@pytest.mark.parametrize(
    "options",
    [{"format": "folder"}, {"format": "webdataset", "max_bytes": 9216}],
    ids=lambda options: options["format"],
)
def test_a_dry_run_foresees_the_number_of_files(options, tmp_path):
    for number in range(12):
        put(tmp_path / "in" / "ab"[number % 2] / f"{number}.png", flat(number))
    (planned,) = split(tmp_path / "in", tmp_path / "out", dry_run=True, **options).datasets
    split(tmp_path / "in", tmp_path / "out", workers=1, **options)
    written = [path for path in (tmp_path / "out").rglob("*") if path.suffix in (".png", ".tar")]
    assert planned.files == len(written) > 1
