"""Validations made up for the report, at any size, and a Chromium to open it in."""

import contextlib
import os
import shutil

import numpy as np
from PIL import Image

from shardsmith.checks.findings import DatasetResult, Validation, error, warning
from shardsmith.policy.skew import skew_of_counts
from shardsmith.sidecars.manifest import LabelCounts

MARKUP = ["<img src=x onerror=alert(1)>", "<script>alert(2)<", "'\"><b id=bold>&amp;", "{{7*7}}"]


def write_photos(folder, classes=("ant", "bee", "cat"), each=8):
    """A folder of classes, in which every image is one flat colour of its own."""
    for label, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        for n in range(each):
            Image.new("RGB", (12, 9), (60 * label, 10 * n, 90)).save(folder / name / f"{n}.png")
    return folder


def write_pairs(folder, count=4):
    """Grey images whose masks have 1 on the left half, and 2 in the top right quarter."""
    mask = np.zeros((16, 16), np.uint8)
    mask[:, :8], mask[:8, 8:] = 1, 2
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True)
    for n in range(count):
        Image.new("RGB", (16, 16), (100 + n,) * 3).save(folder / "images" / f"{n}.png")
        Image.fromarray(mask).save(folder / "masks" / f"{n}.png")
    return folder / "images", folder / "masks"


def result_of(path, table, findings=(), pipeline="split"):
    """A dataset whose client i has ``table[i][j]`` training records of class j."""
    table = np.asarray(table)
    counts = [
        LabelCounts("train", client, np.flatnonzero(row).tolist(), row[row > 0].tolist())
        for client, row in enumerate(table)
    ]
    skew = skew_of_counts(*np.nonzero(table), table[table > 0])
    records = int(table.sum())
    checks = ("manifest", "files", "framing", "counts", "labels")
    figures = ({"train": records}, counts, len(table), 110_000 * records, skew)
    return DatasetResult(path, "tfrecord", pipeline, findings, checks, *figures)


def many_findings(count):
    flipped = "has a payload whose CRC is 0x1a2b3c4d, but 0x4d3c2b1a is stored. Rebuild it."
    return [
        *(error("framing", f"client_{n:04d}/train", flipped, f"byte {n}") for n in range(count)),
        error("files", "notes.txt", "is not in the manifest. Move it away."),
        *(warning("duplicates", f"val/{n}.jpg", f"equals train/{n}.jpg.") for n in range(count)),
    ]


def thousand_by_thousand(path, findings=()):
    """ImageNet's size, with each class shared out by a Dirichlet draw."""
    rng = np.random.RandomState(0)
    shares = rng.gamma(0.1, size=(1000, 1000)) * rng.lognormal(0, 0.6, (1000, 1))
    table = rng.poisson(1281 * shares / shares.sum(axis=0))
    table[:, 0] += 1
    return Validation([result_of(path, table, findings)])


def six_thousand_identities(path):
    table = np.zeros((10, 6000), int)
    table[np.arange(6000) // 600, np.arange(6000)] = np.random.RandomState(0).randint(61, 80, 6000)
    return Validation([result_of(path, table, pipeline="face")])


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    name = os.environ.get("SHARDSMITH_CHROMIUM") or "chromium"
    program = shutil.which(name)
    if program is None:
        raise RuntimeError(f"{name} is not on PATH. Install it, or set SHARDSMITH_CHROMIUM.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        yield browser
        browser.close()
