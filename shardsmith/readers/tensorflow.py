"""Any dataset that shardsmith wrote, as a `tf.data.Dataset`."""

import functools
from typing import Any

import numpy as np

from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import MissingExtraError
from shardsmith.formats.tfrecord.example import IMAGE_KEY, LABEL_KEY
from shardsmith.images.decode import decode_as_seen
from shardsmith.readers.datasets import Arrays, Dataset, Masked, MaskedImages, open_selection
from shardsmith.readers.selection import Selection, select

try:
    import tensorflow as tf
except ModuleNotFoundError as error:
    if error.name != "tensorflow":
        raise
    raise MissingExtraError.of("tensorflow", "tensorflow") from None

__all__ = ["load"]


def load(
    path: StrPath,
    split: str = "train",
    client: int | None = None,
    shuffle: bool = False,
    seed: int = 0,
) -> "tf.data.Dataset":
    """Dicts of ``image`` with ``label``, or with ``mask`` and ``portrait_mask``, of known number.

    The records of `pack_tfrecords` come unparsed, under ``example``. ``shuffle`` gives each epoch
    a new order of all records, which ``seed`` repeats. See `open_dataset` for the other arguments.
    """
    selection = select(path, split, client)
    if shuffle or selection.format != "tfrecord" or not selection.dataset.manifest:
        return _by_row(open_selection(selection), shuffle, seed)
    selection.require_sizes()
    compression = "GZIP" if selection.encoding.get("compression") == "gzip" else ""
    records = tf.data.TFRecordDataset(list(map(str, selection.paths)), compression)
    # The count also makes an error of a cut file, which TensorFlow may pass over in silence.
    count = sum(shard.records or 0 for shard in selection.shards)
    records = records.apply(tf.data.experimental.assert_cardinality(count))
    return _mapped(records, functools.partial(_parsed, selection))


def _parsed(selection: Selection, record: Any) -> dict[str, Any]:
    text = tf.io.FixedLenFeature([], tf.string)
    if selection.content == "features":
        return {"example": record}
    if selection.content == "segmentation":
        found = tf.io.parse_single_example(record, dict.fromkeys(Masked._fields, text))
        size = selection.encoding["size"]
        return {
            name: tf.reshape(tf.io.decode_raw(found[name], tf.uint8), (size, size, channels))
            for name, channels in zip(Masked._fields, (3, 1, 1), strict=True)
        }
    spec = {IMAGE_KEY: text, LABEL_KEY: tf.io.FixedLenFeature([], tf.int64)}
    found = tf.io.parse_single_example(record, spec)
    return {"image": _decoded(found[IMAGE_KEY], selection), "label": found[LABEL_KEY]}


def _by_row(dataset: Dataset[Any], shuffle: bool, seed: int) -> Any:
    """A dataset that reads by row, so that a shuffle mixes all records, as no buffer would."""
    labels = tf.constant(dataset.labels)

    def element(row: Any) -> dict[str, Any]:
        if isinstance(dataset, MaskedImages) and dataset.selection.format != "tfrecord":
            return _pair_at(dataset, row)
        if isinstance(dataset, Arrays):
            dtype = tf.as_dtype(np.dtype(dataset.dtype))
            pixels = tf.numpy_function(lambda n: dataset[n].image, [row], dtype, stateful=False)
            image = tf.ensure_shape(pixels, dataset.image_shape)
        else:
            data = tf.numpy_function(dataset.encoded, [row], tf.string, stateful=False)
            data = tf.ensure_shape(data, ())
            if dataset.selection.content != "classification":
                return _parsed(dataset.selection, data)
            image = _decoded(data, dataset.selection)
        return {"image": image, "label": tf.gather(labels, row)}

    rows = tf.data.Dataset.range(len(dataset))
    return _mapped(rows.shuffle(len(dataset) or 1, seed) if shuffle else rows, element)


def _pair_at(dataset: MaskedImages, row: Any) -> dict[str, Any]:
    def planes(n: int) -> list[Any]:
        return list(map(np.atleast_3d, dataset[n]))

    found = tf.numpy_function(planes, [row], [tf.uint8] * 3, stateful=False)
    size = dataset.selection.encoding["size"]
    return {
        name: tf.ensure_shape(each, (size, size, channels))
        for name, each, channels in zip(Masked._fields, found, (3, 1, 1), strict=True)
    }


def _decoded(data: Any, selection: Selection) -> Any:
    def begins(sign: bytes) -> Any:
        return tf.equal(tf.strings.substr(data, 0, len(sign)), sign)

    def natively() -> Any:
        # Despite its name this reads PNG too. The accurate transform is the one that Pillow uses.
        return tf.io.decode_jpeg(data, channels=3, dct_method="INTEGER_ACCURATE")

    def by_pillow() -> Any:
        return tf.numpy_function(
            lambda encoded: np.asarray(decode_as_seen(encoded)), [data], tf.uint8, stateful=False
        )

    # TensorFlow would drop a PNG's transparency, which is a channel or a chunk of its own.
    colour_type = tf.strings.substr(data + bytes(26), 25, 1)
    has_alpha = tf.equal(colour_type, b"\4") | tf.equal(colour_type, b"\6")

    def is_opaque() -> Any:
        return ~has_alpha & (tf.size(tf.strings.split(data, b"tRNS", maxsplit=1)) == 1)

    is_native = tf.cond(begins(b"\x89PNG"), is_opaque, lambda: begins(b"\xff\xd8\xff"))
    image = tf.cond(is_native, natively, by_pillow)
    return tf.ensure_shape(image, selection.image_shape or (None, None, 3))


def _mapped(dataset: Any, function: Any) -> Any:
    return dataset.map(_as_it_is(function), tf.data.AUTOTUNE, deterministic=True)


def _as_it_is(function: Any) -> Any:
    """AutoGraph has nothing to convert here, and would warn of what it cannot."""
    return tf.autograph.experimental.do_not_convert(lambda value: function(value))
