"""Write and read plain files."""

import io
import json
import tarfile
from xml.etree import ElementTree


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def json_of(path):
    return json.loads(path.read_bytes())


def files_below(folder):
    """The content of every file, by its relative path."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def tar_of(members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return file.getvalue()


def words_of(svg):
    """The texts of an SVG, in order. Unlike its bytes, they outlast a new matplotlib."""
    return [each.text for each in ElementTree.parse(svg).iterfind(".//{*}text")]
