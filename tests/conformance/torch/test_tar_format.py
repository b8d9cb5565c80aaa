"""Our tar members against the webdataset library."""

import numpy as np
import webdataset

from shardsmith.formats.webdataset import TAR_END, tar_member


def test_webdataset_reads_our_members(tmp_path):
    contents = [np.random.RandomState(size).bytes(size) for size in (1, 511, 512, 513, 70_000)]
    pieces = []
    for label, content in enumerate(contents):
        pieces += tar_member(f"{label:08d}.jpg", content)
        pieces += tar_member(f"{label:08d}.cls", b"%d" % label)
    (tmp_path / "train-000000.tar").write_bytes(b"".join(pieces) + TAR_END)
    dataset = webdataset.WebDataset([str(tmp_path / "train-000000.tar")], shardshuffle=False)
    assert list(dataset.to_tuple("__key__", "jpg", "cls")) == [
        (f"{label:08d}", content, b"%d" % label) for label, content in enumerate(contents)
    ]
