"""Formats reach a source's files only through storage/, where any other storage would go."""

import ast
from pathlib import Path

import shardsmith

PACKAGE = Path(shardsmith.__file__).parent
# By name, since a linter cannot tell that a method is a Path's.
FILE_SYSTEM = {
    *("stat", "exists", "lexists", "is_dir", "is_file", "realpath", "resolve"),
    *("iterdir", "glob", "rglob", "scandir", "listdir", "read_bytes", "read_text"),
    *("fromfile", "memmap", "FileIO"),
}
# These write the output, or the source itself.
WRITERS = {"writer.py", "download.py"}


def direct_calls(code):
    for node in ast.walk(ast.parse(code)):
        if not isinstance(node, ast.Call):
            continue
        text, name = ast.unparse(node.func), getattr(node.func, "attr", "")
        if (
            name in FILE_SYSTEM
            or text in ("open", "os.open", "os.walk", "os.path.isdir", "os.path.isfile")
            or text.endswith("path.open")
        ):
            yield f"line {node.lineno}: {text}"


def test_the_check_sees_a_direct_call():
    assert list(direct_calls("size_of(path)\nfile.path.stat()")) == ["line 2: file.path.stat"]


def test_no_format_or_table_calls_the_file_system():
    paths = [path for name in ("formats", "tables") for path in (PACKAGE / name).rglob("*.py")]
    assert paths
    found = {
        str(path.relative_to(PACKAGE)): calls
        for path in paths
        if path.name not in WRITERS and (calls := list(direct_calls(path.read_text())))
    }
    assert found == {}
