"""A face-recognition set: RecordIO in the insightface layout."""

import itertools
from pathlib import Path

from shardsmith.formats.recordio.codec import frame, pack_header
from shardsmith.images.decode import encode_jpeg
from shardsmith.sample.drawing import Dice
from shardsmith.sample.portraits import identities, portrait

_IMAGES_EACH = (8, 16)


def write_faces(folder: Path, dice: Dice) -> None:
    """Record 0, then the images, then each identity's range of keys."""
    images: list[bytes] = []
    first_keys = [1]
    for label, who in enumerate(identities(dice)):
        for _ in range(dice.roll(*_IMAGES_EACH)):
            images.append(pack_header(label, len(images) + 1) + encode_jpeg(portrait(who, dice)))
        first_keys.append(len(images) + 1)
    end = first_keys[-1]
    ranges = [pack_header(run, key) for key, run in enumerate(itertools.pairwise(first_keys), end)]
    records = [frame(data) for data in (pack_header([end, end + len(ranges)]), *images, *ranges)]
    offsets = itertools.accumulate(map(len, records[:-1]), initial=0)
    folder.mkdir(parents=True)
    (folder / "train.rec").write_bytes(b"".join(records))
    (folder / "train.idx").write_text("".join(f"{key}\t{at}\n" for key, at in enumerate(offsets)))
