"""The guard against a test file that nothing runs."""

import subprocess
import sys
from pathlib import Path

from tests.support.files import put

SCRIPT = Path(__file__).parents[2] / "scripts/uncollected.py"
MAKEFILE = b"""\
test:
\tpython -m pytest --ignore=tests/slow --ignore=tests/forgotten
acceptance conformance:
\tpython -m pytest tests/slow
"""


def test_files_that_no_target_collects_are_named(tmp_path):
    run = ["tests/test_a.py", "tests/slow/test_b.py"]
    missed = ["tests/build/test_c.py", "tests/forgotten/test_d.py", "tests/misnamed.py"]
    for name in run + missed:
        put(tmp_path / name, b"import absent\n\ndef test_it(): ...\n")
    put(tmp_path / "Makefile", MAKEFILE)
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    done = subprocess.run([sys.executable, SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert [line.partition(":")[0] for line in done.stderr.splitlines()] == missed
