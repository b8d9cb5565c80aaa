"""client.json: what a client's folder needs to be read and checked alone.

It has the whole dataset's classes and the client's own files, and nothing of any other client.
"""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shardsmith.core.errors import DataError, located
from shardsmith.core.index import Fingerprint
from shardsmith.core.plan import client_folder
from shardsmith.sidecars.manifest import (
    ClassEntry,
    FileEntry,
    LabelCounts,
    Manifest,
    manifest_text,
    parse_classes,
    parse_manifest,
)

CLIENT_FILE = "client.json"
# In place of a pipeline's name, in the manifest that the file is.
CLIENT_PIPELINE = "client"

# The parameters that say what the images are like.
_KEPT_PARAMETERS = ("size", "channels")
_CLASSES_AT_MOST = 2**26


@dataclass
class _Own:
    files: list[FileEntry] = dataclasses.field(default_factory=list)
    label_counts: list[LabelCounts] = dataclasses.field(default_factory=list)


def client_files(
    manifest: Manifest, classes: Sequence[ClassEntry]
) -> Iterator[tuple[str, list[bytes]]]:
    """The name and content of each client's file: a manifest of its folder, plus ``classes``."""
    folders: defaultdict[str, _Own] = defaultdict(_Own)
    for counts in manifest.label_counts:
        if counts.client is not None:
            own = folders[client_folder(counts.client)]
            own.label_counts.append(dataclasses.replace(counts, client=None))
    for file in manifest.files:
        folder, _, name = file.path.partition("/")
        if folder in folders or (file.client is not None and folder == client_folder(file.client)):
            folders[folder].files.append(dataclasses.replace(file, path=name, client=None))
    parameters = {k: manifest.parameters[k] for k in _KEPT_PARAMETERS if k in manifest.parameters}
    ending = b',\n  "classes": %b\n}\n' % json.dumps(_listed(classes)).encode()
    for folder, own in folders.items():
        if not own.files:  # this format gives a client no folder
            continue
        alone = Manifest(
            pipeline=CLIENT_PIPELINE,
            parameters=parameters,
            source=Fingerprint(0, 0, ""),
            format=manifest.format,
            encoding=manifest.encoding,
            files=own.files,
            label_counts=own.label_counts,
            skipped=[],
        )
        *members, _ = manifest_text(alone)
        yield f"{folder}/{CLIENT_FILE}", [*members, ending]


def parse_client_file(text: bytes, path: Path) -> tuple[Manifest, list[ClassEntry]]:
    with located(path):
        manifest, classes = parse_manifest(text), json.loads(text).get("classes")
        if manifest.pipeline != CLIENT_PIPELINE:
            raise DataError("is not the file of a client's folder. Copy the folder again.")
        if type(classes) is int and classes <= _CLASSES_AT_MOST:
            return manifest, [ClassEntry(label, label) for label in range(classes)]
        return manifest, parse_classes(json.dumps(classes).encode())


def _listed(classes: Sequence[ClassEntry]) -> int | list[dict[str, Any]]:
    """The classes as JSON, or only their count if they are bare numbers from 0, as faces are."""
    if all(each == ClassEntry(label, label) for label, each in enumerate(classes)):
        return len(classes)
    return [{"label": each.label, "source": each.source, "name": each.name} for each in classes]
