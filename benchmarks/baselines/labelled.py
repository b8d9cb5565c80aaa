"""What the peers share: the images of a folder of classes, and the size of a shard."""

from pathlib import Path

SHARD_BYTES = 64 * 10**6

Sample = tuple[str, int]


def samples(source: Path) -> list[Sample]:
    classes = enumerate(sorted(source.iterdir()))
    return [(str(path), label) for label, folder in classes for path in sorted(folder.iterdir())]


def slices(source: Path, count: int) -> list[list[Sample]]:
    """An equal run of the samples for each worker."""
    whole = samples(source)
    return [whole[n * len(whole) // count : (n + 1) * len(whole) // count] for n in range(count)]
