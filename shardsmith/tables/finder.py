"""Find the image that a cell of a table names."""

from collections import defaultdict
from collections.abc import Sequence

from shardsmith.images.sniff import is_image_name
from shardsmith.storage.names import portable


class ImageFinder:
    """Finds a file by the end of its path, with or without the extension."""

    def __init__(self, names: Sequence[str]) -> None:
        self._paths = [f"/{portable(name)}" for name in names]
        # By the stem, and by the folder and the stem, since every class may have a 1.jpg.
        self._rows: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
        for row, path in enumerate(self._paths):
            folder, stem = path.rpartition(".")[0].split("/")[-2:]
            self._rows[stem,].append(row)
            self._rows[folder, stem].append(row)

    def find(self, cell: str) -> list[int]:
        """The places in ``names`` of all the files that ``cell`` may mean."""
        end, has_extension = f"/{portable(cell).lstrip('/')}", is_image_name(cell)
        key = (end.rpartition(".")[0] if has_extension else end).split("/")[1:][-2:]
        paths = ((row, self._paths[row]) for row in self._rows.get(tuple(key), ()))
        return [
            row
            for row, path in paths
            if (path if has_extension else path.rpartition(".")[0]).endswith(end)
        ]
