import importlib
import sys

import pytest

from shardsmith.core.errors import MissingExtraError


@pytest.mark.parametrize("name", ["torch", "tensorflow", "mxnet"])
def test_without_its_framework_a_reader_gives_the_install_command(monkeypatch, name):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(MissingExtraError, match=rf"{name} is not .* pip install '\.\[{name}\]'"):
        importlib.import_module(f"shardsmith.readers.{name}")
