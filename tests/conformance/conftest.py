"""Each folder here needs its framework. Without it the folder fails; it never skips."""

import importlib.util
from pathlib import Path

import pytest

from shardsmith.sample.generate import write_sample
from tests.support.known_images import split_every_way

FRAMEWORK_MODULES = {
    "dali": ["nvidia", "nvidia.dali"],
    "huggingface": ["datasets", "flwr", "flwr_datasets"],
    "mxnet": ["mxnet"],
    "tensorflow": ["tensorflow"],
    "torch": ["torch", "torchvision"],
}


class MissingFramework(pytest.File):
    def collect(self):
        name = self.path.parent.name
        raise self.CollectError(f"{name} is not in this environment. Run: make conformance-{name}")


def pytest_pycollect_makemodule(module_path: Path, parent):
    needed = FRAMEWORK_MODULES.get(module_path.parent.name, [])
    if all(importlib.util.find_spec(module) for module in needed):
        return None
    return MissingFramework.from_parent(parent, path=module_path)


def pytest_configure(config):
    # MXNet is retired: nobody will mend its own uses of what NumPy has deprecated.
    config.addinivalue_line("filterwarnings", r"ignore::DeprecationWarning:mxnet\..*")


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The generated sources."""
    folder = tmp_path_factory.mktemp("sample")
    write_sample(folder)
    return folder


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    return split_every_way(tmp_path_factory.mktemp("made"))
