"""Arrays of images and labels as a source: .npz as Keras and MedMNIST have it, .npy, and .mat.

Arrays are paired by the words in their names and their files' names, as in x_train and y_train, or
train_images.npy and train_labels.npy. An array of Python objects is a pickle, and is never loaded.
"""

import contextlib
import dataclasses
import functools
import math
import re
import zipfile
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints, boundaries
from shardsmith.core.errors import DataError, MissingExtraError, inline
from shardsmith.core.hashing import CHUNK_BYTES
from shardsmith.core.index import SPLITS, ClassName, RawPixels, Source, consecutive, named_splits
from shardsmith.core.limits import MAX_PIXELS
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import log
from shardsmith.formats.base import UNLABELLED, Format, labels_of_texts
from shardsmith.formats.params import ReadParams
from shardsmith.images.sniff import is_image_name
from shardsmith.storage.cache import Entry
from shardsmith.storage.containers import Container, index_containers
from shardsmith.storage.files import is_file, is_folder, open_file, read_head, size_of
from shardsmith.storage.packed import PackedFiles
from shardsmith.storage.walk import Contents, any_below, contents
from shardsmith.tables.samples import may_give_split

_SUFFIXES = (".npz", ".npy", ".mat")
_WORDS = {
    "image": {"x", "image", "images", "img", "imgs", "data"},
    "label": {"y", "label", "labels", "target", "targets"},
}
_FIX = "Copy or save it again."


@dataclass(frozen=True)
class _Array:
    """One array of a file. ``offset`` is where its values lie, if it stores them row by row."""

    file: str
    key: str  # none in a .npy
    shape: tuple[int, ...]
    dtype: str
    offset: int | None

    def __str__(self) -> str:
        return f"{self.key} of {self.file}" if self.key else self.file

    @property
    def names(self) -> list[str]:
        """What may tell of it, the surest first."""
        return [self.key, Path(self.file).stem]

    @property
    def split(self) -> str | None:
        return next((s for name in self.names for s in named_splits([name]).values()), None)

    def has_role(self, role: str, key: str | None) -> bool:
        if key is not None:
            return _words(key) in map(_words, self.names)
        known = _WORDS["image"] | _WORDS["label"]
        words = next((found for name in self.names if (found := _words(name) & known)), set[str]())
        is_label = bool(words & _WORDS["label"])  # also image_labels
        return bool(words) and is_label == (role == "label")


def _words(name: str) -> set[str]:
    """The words of an array's name, less those that name a split."""
    words = re.findall(r"[^\W_]+", name.lower())
    return set(words) - set(named_splits(words))


class NpzFormat(Format):
    name, noun, has_shards = "npz", ".npz, .npy or .mat arrays", False

    def detect_file(self, path: Path) -> bool:
        return path.suffix.lower() in _SUFFIXES and not _is_array_shard(path)

    def detect_folder(self, folder: Path, found: Contents) -> bool:
        """Among images or folders, arrays are more likely notes on those."""
        return not (found.folders or any(map(is_image_name, found.files))) and self._has(folder)

    def detect_last(self, folder: Path) -> bool:
        return self._has(folder) and not any_below(folder, is_image_name)

    def is_evident(self, folder: Path, found: Contents) -> bool:
        """Only if names speak of images and of labels: annotations come in such files too."""
        names = [key for name in _array_files(folder) for key in _names_in(folder / name)]
        return all(any(_words(name) & words for name in names) for words in _WORDS.values())

    def _has(self, folder: Path) -> bool:
        names = _array_files(folder)
        return any(
            self.detect_file(folder / name)
            for name in names
            if not name.lower().endswith(".npy") or _words(name) & _WORDS["image"]
        )

    def open(self, path: Path, params: ReadParams, pool: Pool) -> Source:
        root = path if is_folder(path) else path.parent
        names = _array_files(root) if root == path else _with_labels(path)
        indexed = dict(zip(names, index_containers(root, names, _index, "npz", pool), strict=True))
        arrays = [
            _Array(name, key, tuple(shape), dtype, offset)
            for name, (_, entry) in indexed.items()
            for key, shape, dtype, offset in entry.facts["arrays"]
        ]
        pairs = _pairs(path, arrays, params)
        values = {s: _labels(root, each, indexed[each.file][1]) for s, (_, each) in pairs.items()}
        for split in SPLITS[1:]:
            if split in values and np.isin(values[split], -1).all():  # hidden, or there are none
                log.warning(UNLABELLED, path, split)
                del pairs[split], values[split]
        counts = {split: len(each) for split, each in values.items()}
        _require_no_split_array(path, arrays, pairs["train"], counts["train"])
        images = [_Images.of(root, pair[0], counts[split]) for split, pair in pairs.items()]
        if len({each.shape for each in images}) > 1:
            shapes = inline([f"{each.array} {each.array.shape}" for each in images])
            raise DataError(f"{path}: its splits have images of two shapes: {shapes}. Keep one.")
        labels, classes = _numbered(path, list(values.values()), images[0])
        used = dict.fromkeys(each.file for pair in pairs.values() for each in pair)
        return Source(
            path=path,
            kind=self.name,
            store=_store({name: indexed[name][0] for name in used}, images),
            labels=labels,
            splits=consecutive(counts),
            classes=classes,
            pixels=images[0].pixels,
            ignored=len(names) - len(used),
        )


def _require_no_split_array(
    path: Path, arrays: Sequence[_Array], training: Sequence[_Array], count: int
) -> None:
    """Refuse an array that marks rows for testing, which would otherwise be trained on."""
    for each in arrays:
        is_a_column = each not in training and math.prod(each.shape) == count
        if is_a_column and may_give_split(each.key or Path(each.file).stem):
            raise DataError(
                f"{path}: {each} seems to give each image's split, which is not read from an "
                "array. Save each split by itself, as x_train, y_train, x_test and y_test."
            )


def _array_files(folder: Path) -> list[str]:
    return [name for name in contents(folder).files if name.lower().endswith(_SUFFIXES)]


def _names_in(path: Path) -> list[str]:
    """What the file and its arrays are called, as far as that shows without SciPy."""
    if path.suffix.lower() == ".mat":  # SVHN's are named for their splits
        return ["X", "y"] * bool(named_splits([path.stem]))
    if path.suffix.lower() == ".npy":
        return [path.stem]
    try:
        with _opened(path) as file, zipfile.ZipFile(file) as archive:
            return [path.stem, *archive.namelist()]
    except (DataError, OSError):
        return ["X", "y"]  # a damaged one counts, so that it is seen


def _with_labels(path: Path) -> list[str]:
    """A file that is named as only images, such as x_train.npy, and those of its labels."""

    def rest(name: str) -> tuple[set[str], list[str]]:
        return _words(name) - _WORDS["image"] - _WORDS["label"], [*named_splits([name]).values()]

    if not _words(path.stem) & _WORDS["image"]:
        return [path.name]
    labels = (name for name in _array_files(path.parent) if _words(name) & _WORDS["label"])
    return list(dict.fromkeys([path.name, *(n for n in labels if rest(n) == rest(path.name))]))


def _is_array_shard(path: Path) -> bool:
    """Whether this is of the format `array`, as a damaged file of such a name is taken to be."""
    if not path.name.endswith("_images.npy"):
        return False
    labels = path.with_name(path.name.removesuffix("images.npy") + "labels.npy")
    try:
        if not (is_file(path) and is_file(labels)):
            return True
        with _opened(path) as first, _opened(labels) as second:
            (shape, is_fortran, _), (label_shape, _, dtype) = _header(first), _header(second)
    except DataError:
        return True
    has_planes = len(shape) == 4 and (shape[1] in (1, 3) or shape[3] not in (1, 3))
    return has_planes and not is_fortran and len(label_shape) == 1 and dtype == "<i8"


def _pairs(
    path: Path, arrays: Sequence[_Array], params: ReadParams
) -> dict[str, tuple[_Array, _Array]]:
    """The images and labels of each split. Arrays that name no split are training, if none does."""
    keys = {"image": params.image_key, "label": params.label_key}
    roles = {role: [each for each in arrays if each.has_role(role, keys[role])] for role in keys}
    named = {each.split for each in roles["image"]}
    training = None if None in named and "train" not in named else "train"
    if len(named) == 1 and not is_folder(path):  # one file is training, whatever its name
        (training,) = named
    chosen = {"train": training} | {s: s for s in SPLITS[1:] if s in named - {training}}
    pairs = {}
    for split, word in chosen.items():
        found = {role: [each for each in roles[role] if each.split == word] for role in roles}
        if split == "test" and found["image"] == [each for each in arrays if each.split == word]:
            log.warning(UNLABELLED, path, split)
            continue
        for role, own in found.items():
            if len(own) != 1:
                listed = inline([f"{each} ({each.dtype} {each.shape})" for each in own or arrays])
                count = "several arrays that may be" if own else "no array that is clearly"
                raise DataError(
                    f"{path}: has {count} the {role}s of {split}: {listed or 'it has none'}. "
                    f"Choose with --{role}-key, or name one file."
                )
        pairs[split] = found["image"][0], found["label"][0]
    for each in roles["image"]:
        if each.split not in chosen.values():
            log.warning("%s: only train, val and test are read, so not %s.", path, each)
    return pairs


def _labels(root: Path, array: _Array, entry: Entry) -> NDArray[Any]:
    """Whole numbers, or text."""
    values = entry.arrays.get(array.key)
    if values is not None and values.dtype.kind in "SU":
        return values if values.dtype.kind == "U" else np.char.decode(values, "utf-8", "replace")
    with np.errstate(invalid="ignore"):
        if values is not None and (values.astype(np.int64) == values).all():
            return values.astype(np.int64)
    raise _unfit(root, array, "one whole number or name for each image", "For one-hot, use argmax")


def _unfit(root: Path, array: _Array, expected: str, fix: str) -> DataError:
    held = f"{array.dtype} of the shape {array.shape}"
    if array.dtype == "object":
        held, fix = "Python objects, whose pickle is never run", "Save it as a plain array"
    name = f"{array.key} " if array.key else ""
    return DataError(f"{root / array.file}: {name}holds {held}, but needs {expected}. {fix}.")


def _numbered(
    path: Path, values: list[NDArray[Any]], training: "_Images"
) -> tuple[Ints, dict[int, ClassName]]:
    if len({each.dtype.kind for each in values}) > 1:
        raise DataError(f"{path}: has names for labels in one split, and numbers in another.")
    labels = np.concatenate(values)
    if labels.dtype.kind == "U":
        return labels_of_texts(labels)
    is_svhn = training.array.key == "X" and training.is_last and training.shape == (32, 32, 3)
    if is_svhn and labels.min() >= 1 and labels.max() == 10:
        labels %= 10  # MATLAB counts from 1, so the digit 0 is 10
    return labels, {}


@dataclass(frozen=True)
class _Images:
    """An array of ``count`` images of ``shape``. MATLAB counts them along its last axis."""

    array: _Array
    count: int
    shape: tuple[int, ...]
    is_last: bool

    @classmethod
    def of(cls, root: Path, array: _Array, count: int) -> "_Images":
        first = cls(array, count, array.shape[1:], is_last=False)
        last = cls(array, count, array.shape[:-1], is_last=True)
        for each in (last, first) if array.file.lower().endswith(".mat") else (first, last):
            is_image = len(each.shape) == 2 or (
                len(each.shape) == 3 and {each.shape[0], each.shape[2]} & {1, 3}
            )
            fits = is_image and array.shape[-each.is_last] == count and array.dtype == "uint8"
            if fits and count and 0 < math.prod(each.shape) <= MAX_PIXELS:
                return each
        expected = f"uint8 N x H x W or N x H x W x 3, for its {count:,} labels"
        raise _unfit(root, array, expected, "Convert it, or choose another with --image-key")

    @property
    def has_channels_last(self) -> bool:
        return len(self.shape) == 3 and self.shape[2] in (1, 3)

    @property
    def pixels(self) -> RawPixels:
        if self.has_channels_last:
            return RawPixels(self.shape[2], *self.shape[:2])
        return RawPixels(*(1, *self.shape)[-3:])


def _store(files: dict[str, Container], images: Sequence[_Images]) -> PackedFiles:
    """A file's records are numbered through its splits. One that is not plain is unpacked once."""
    size, places = math.prod(images[0].shape), {}
    for number, name in enumerate(files):
        own = [each for each in images if each.array.file == name]
        is_plain = all(each.array.offset is not None and not each.is_last for each in own)
        if not is_plain:
            files[name] = dataclasses.replace(files[name], unpack=functools.partial(_unpack, own))
        for each, first in zip(own, boundaries([e.count for e in own]).tolist(), strict=False):
            rows = np.arange(each.count)
            offset = (each.array.offset or 0) if is_plain else first * size
            places[each] = np.stack(
                [np.full_like(rows, number), offset + size * rows, first + rows]
            )
    file, offsets, position = np.concatenate([places[each] for each in images], axis=1)
    is_interleaved = images[0].has_channels_last and images[0].pixels.channels > 1
    extract = _planes if is_interleaved else None
    sizes = np.full(len(file), size)
    return PackedFiles(tuple(files.values()), file, offsets, sizes, position, extract)


def _planes(pixels: bytes) -> bytes:
    return pixels[0::3] + pixels[1::3] + pixels[2::3]


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    """Whatever NumPy, SciPy or zipfile makes of a damaged file becomes an error that names it."""
    read_head(path)
    with open_file(path) as file:
        try:
            yield file
        except (DataError, MemoryError, MissingExtraError):
            raise
        except Exception as error:  # SciPy alone raises half a dozen kinds
            if getattr(error, "errno", None):
                raise
            cause = f"{error}"[:200]
            raise DataError(f"{path}: is cut short or damaged ({cause!r}). {_FIX}") from None


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape, whether it is in Fortran's order, and the type."""
    npy = np.lib.format
    is_first_version = npy.read_magic(stream)[0] == 1
    return (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(stream)


def _members(
    path: Path, file: IO[bytes]
) -> Generator[tuple[str, IO[bytes], int, int | None], None, None]:
    """Each .npy of a file: its key, its content, its size, and its offset unless compressed."""
    if path.suffix.lower() == ".npy":
        yield "", file, size_of(path), 0
        return
    with zipfile.ZipFile(file) as archive:
        for member in (each for each in archive.infolist() if each.filename.endswith(".npy")):
            with archive.open(member) as stream:
                start = file.tell() if member.compress_type == zipfile.ZIP_STORED else None
                yield member.filename.removesuffix(".npy"), stream, member.file_size, start


def _may_be_labels(shape: Sequence[int]) -> bool:
    return len(shape) == 1 or (len(shape) == 2 and 1 in shape)


def _index(path: Path) -> Entry:
    """The key, shape, type and offset of each array, and the values of those that may be labels."""
    described, values = list[Any](), {}
    with _opened(path) as file:
        if path.suffix.lower() == ".mat":
            for key, shape, dtype in _scipy_io(path, file).whosmat(file):
                described.append((key, list(map(int, shape)), dtype, None))
                if _may_be_labels(shape) and re.fullmatch(r"u?int\d+|double|single", dtype):
                    values[key] = _matlab(path, file, key).ravel()
            return Entry(values, {"arrays": described})
        for key, stream, size, start in _members(path, file):
            shape, is_fortran, dtype = _header(stream)
            offset = None if start is None or is_fortran else start + stream.tell()
            described.append((key, shape, str(dtype), offset))
            due = stream.tell() + dtype.itemsize * math.prod(shape)
            if not dtype.hasobject and size != due:
                raise ValueError(f"{key or 'it'} has {size:,} bytes, but needs {due:,}")
            if _may_be_labels(shape) and dtype.kind in "biufSU":
                values[key] = np.frombuffer(stream.read(), dtype)
            while start and stream.read(CHUNK_BYTES):  # for the zip's checksum
                pass
    return Entry(values, {"arrays": described})


def _scipy_io(path: Path, file: IO[bytes]) -> Any:
    if file.read(10) == b"MATLAB 7.3":
        raise DataError(f"{path}: is of MATLAB 7.3, which is HDF5. Save it with -v7.")
    try:
        import scipy.io
    except ModuleNotFoundError:
        raise MissingExtraError.of("scipy", "scipy") from None
    return scipy.io


def _matlab(path: Path, file: IO[bytes], key: str) -> NDArray[Any]:
    file.seek(0)
    return np.asarray(_scipy_io(path, file).loadmat(file, variable_names=[key])[key])


def _unpack(images: Sequence[_Images], path: Path, target: Path) -> None:
    """Write these arrays' images one after another."""
    with target.open("wb") as copy:
        for each in images:
            copy.writelines(_image_bytes(path, each))


def _image_bytes(path: Path, images: _Images) -> Iterator[bytes]:
    """The bytes of an array's images. It is held in memory only if they are not stored in turn."""
    with _opened(path) as file, contextlib.closing(_members(path, file)) as members:
        if path.suffix.lower() == ".mat":
            whole = _matlab(path, file, images.array.key)
        else:
            stream = next(stream for key, stream, *_ in members if key == images.array.key)
            shape, is_fortran, _ = _header(stream)
            if not (is_fortran or images.is_last):
                yield from iter(functools.partial(stream.read, CHUNK_BYTES), b"")
                return
            whole = np.ndarray(shape, np.uint8, stream.read(), order="F" if is_fortran else "C")
    yield from (
        image.tobytes() for image in (np.moveaxis(whole, -1, 0) if images.is_last else whole)
    )
