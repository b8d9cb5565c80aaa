import tarfile

from hypothesis import given
from hypothesis import strategies as st

from shardsmith.formats.webdataset import tar_member


@given(st.text("a0.é", min_size=1, max_size=40), st.sampled_from([0, 1, 511, 512, 513]))
def test_a_member_is_what_tarfile_reads(name, size):
    header, content, padding = tar_member(name, b"x" * size)
    info = tarfile.TarInfo.frombuf(header, "utf-8", "strict")
    assert (info.name, info.size, info.isfile()) == (name, size, True)
    assert (info.mtime, info.uid, info.gid, info.mode) == (0, 0, 0, 0o644)
    assert content + padding == b"x" * size + bytes(-size % 512)
