"""Until `imagenet` calls `format.open_tfrecords`."""

from pathlib import Path
from typing import Any

from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.formats.tfrecord import format as tfrecord


def open_tfrecords(path: Path, pool: Pool, _: object, *more: Any) -> Source:
    return tfrecord.open_tfrecords(path, pool, *more)
