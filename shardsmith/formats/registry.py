"""Every format, by name. Each is imported on use, so a command loads only what it needs."""

import pkgutil
from collections.abc import Iterator

from shardsmith.formats.base import Format
from shardsmith.formats.writer import Output

# In the order in which they are tried on a path.
FORMATS = {
    "dataset": "shardsmith.formats.dataset:WrittenDataset",
    "recordio": "shardsmith.formats.recordio.format:RecordIOFormat",
    "mnist": "shardsmith.formats.mnist:MnistFormat",
    "cifar": "shardsmith.formats.cifar.source:CifarFormat",
    "tfrecord": "shardsmith.formats.tfrecord.format:TFRecordFormat",
    "webdataset": "shardsmith.formats.webdataset:WebDatasetFormat",
    "parquet": "shardsmith.formats.huggingface.format:ParquetFormat",
    "huggingface": "shardsmith.formats.huggingface.format:ArrowFormat",
    "pfllib": "shardsmith.formats.pfllib:PFLlibFormat",
    "npz": "shardsmith.formats.npz:NpzFormat",
    "array": "shardsmith.formats.array:ArrayFormat",
    "pickle": "shardsmith.formats.worker_pickle:WorkerPickleFormat",
    "csv": "shardsmith.formats.table:TableFormat",
    "pairs": "shardsmith.formats.pairs.source:PairsFormat",
    "folder": "shardsmith.formats.folder.format:FolderFormat",
    "indices": "shardsmith.formats.indices:IndicesFormat",
}


def format_named(name: str) -> Format:
    """The format of this name, which is a key of `FORMATS`."""
    found: Format = pkgutil.resolve_name(FORMATS[name])()
    return found


def all_formats() -> Iterator[Format]:
    return map(format_named, FORMATS)


def outputs() -> dict[str, type[Output]]:
    """The formats that `split` writes, by name."""
    return {each.name: each.output for each in all_formats() if each.output}
