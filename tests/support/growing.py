"""A source that changes between builds. An image's red value says which sample it is."""

import numpy as np

from shardsmith.checks.validate import validate
from tests.support.files import files_below, json_of, put
from tests.support.image_bytes import saved
from tests.support.written import greys

BASE = {"format": "webdataset", "clients": 3, "val": 0.1, "test": 0.1, "workers": 1}


def image(number, revision=0):
    return saved(np.full((8, 8, 3), (number, revision, 0), np.uint8))


class Photos:
    """A source that changes. ``files`` gives each name's sample."""

    def __init__(self, root, classes=("ant", "cat", "eel"), each=20):
        self.root, self.files, self.count = root, {}, 0
        for name in classes:
            self.add(name, each)

    def add(self, folder, count=1):
        for number in range(self.count, self.count + count):
            self.put(f"{folder}/{number * 37 % 251:03d}.png", number)  # anywhere in the order
        self.count += count

    def put(self, name, number, revision=0):
        self.files[name] = number
        put(self.root / name, image(number, revision))

    def remove(self, name):
        (self.root / name).unlink()
        return self.files.pop(name)

    def move(self, name, to):
        (self.root / to).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).rename(self.root / to)
        self.files[to] = self.files.pop(name)

    def name_of(self, number):
        return next(name for name, each in self.files.items() if each == number)

    def change(self, rng, step, classes):
        names = rng.sample(sorted(self.files), 7)
        for name in names[:2]:
            self.remove(name)
        for n, name in enumerate(names[2:4]):
            self.move(name, f"{name.split('/')[0]}/renamed {step} {n}.png")
        for n, name in enumerate(names[4:6]):
            self.move(name, f"{rng.choice(classes)}/relabelled {step} {n}.png")
        self.put(names[6], self.files[names[6]], revision=step + 1)
        for _ in range(rng.randrange(1, 15)):
            self.add(rng.choice(classes))

    def metadata(self):
        rows = (f"{name},{number % 5},{number // 3}\n" for name, number in self.files.items())
        return put(self.root.parent / "meta.csv", "path,site,patient\n" + "".join(rows))


def records(out):
    """Each record's sample, label, split and client's folder, read without shardsmith."""
    return [
        (number, label, name, folder.name if folder != out else None)
        for folder in (out, *sorted(out.glob("client_*")))
        for name in ("train", "val", "test")
        for number, label in greys(folder, name)
    ]


def places(out):
    return {number: (name, client) for number, _, name, client in records(out)}


def contents(out):
    return {name: (out / name).read_bytes() for name in files_below(out)}


def shard_contents(out):
    listed = json_of(out / "manifest.json")["files"]
    return [(out / each["path"]).read_bytes() for each in listed if each["records"]]


def require_sound(out, source):
    found = validate(out, source=source, workers=1)
    assert found.ok, found.datasets[0].findings
    return found.datasets[0].findings
