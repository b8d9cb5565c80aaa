import tempfile
from pathlib import Path

import pytest

from tests.support import warm_python


@pytest.fixture(scope="session")
def warm_venv():
    """What a repository borrows as .venv, where a new interpreter is not the point."""
    # Not pytest's folder, whose path can be too long for a socket.
    with tempfile.TemporaryDirectory() as folder, warm_python.start(Path(folder)):
        yield Path(folder)
