import importlib
import sys

import pytest

from shardsmith.core.errors import MissingExtraError


def test_without_torch_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(MissingExtraError, match=r"torch is not .* pip install '\.\[torch\]'"):
        importlib.import_module("shardsmith.readers.torch")
