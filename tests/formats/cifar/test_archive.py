import tarfile

import pytest

from shardsmith.core.errors import DataError
from shardsmith.formats.cifar.source import open_cifar
from tests.support.opened import opened
from tests.support.plain_cifar import write_archive, write_cifar


def test_a_member_that_claims_an_endless_size(tmp_path):
    member = tarfile.TarInfo("readme")
    member.size = 2**70
    (tmp_path / "cifar.tar").write_bytes(member.tobuf(tarfile.GNU_FORMAT) + bytes(1024))
    with pytest.raises(DataError, match=r"cifar.tar: readme: is over 512 MiB"):
        opened(open_cifar, tmp_path / "cifar.tar")


@pytest.mark.parametrize(("name", "lost"), [("a.tar.gz", 4), ("a.tar.gz", 9000), ("a.tar", 25000)])
def test_an_archive_cut_short(name, lost, tmp_path):
    archive = write_archive(write_cifar(tmp_path, count=20).folder, tmp_path / name)
    archive.write_bytes(archive.read_bytes()[:-lost])
    with pytest.raises(DataError, match=f"{name}: (is cut short|is not a whole tar|lacks)"):
        opened(open_cifar, archive)


def test_a_missing_batch(tmp_path):
    folder = write_cifar(tmp_path, count=5).folder
    (folder / "data_batch_3.bin").unlink()
    for source in (folder, write_archive(folder, tmp_path / "cifar.tar")):
        with pytest.raises(DataError, match=r"lacks data_batch_3.bin of CIFAR-10"):
            opened(open_cifar, source)
