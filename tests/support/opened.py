"""Look into sources and finished datasets."""

import numpy as np

from shardsmith.core.parallel import Pool
from shardsmith.core.runtime import Runtime

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"
IMPOSTORS = {"Git LFS pointer": LFS_POINTER, "HTML page": b"<!DOCTYPE html><p>403", "empty": b""}


def opened(opener, path, *arguments):
    with Pool(Runtime(workers=1, quiet=True)) as pool:
        return opener(path, pool, *arguments)


def labelled_payloads(source, scratch):
    with Pool(Runtime(workers=1, quiet=True)) as pool:
        payloads = source.store.seekable(scratch, pool).take(np.arange(len(source))).read()
    return list(zip(source.labels.tolist(), payloads, strict=True))


def add_litter(folder):
    for name in (".DS_Store", "Thumbs.db", "desktop.ini", "README", "README.md", "SHA256SUMS"):
        (folder / name).write_bytes(b"not data")
    for path in [path for path in folder.iterdir() if path.is_file()]:
        (folder / f"._{path.name}").write_bytes(b"\0\5\x16\7")
    for name in ("__MACOSX", ".ipynb_checkpoints"):
        (folder / name).mkdir()
