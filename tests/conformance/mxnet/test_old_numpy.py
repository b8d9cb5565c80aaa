"""Every pipeline gives the same bytes here, under NumPy 1.23, as under the project's NumPy 2."""

import json
import subprocess
import sys
from typing import get_args

from shardsmith.policy.partitioners import SchemeName
from tests.support.examples import ROOT
from tests.support.files import files_below
from tests.support.known_images import FORMATS

FACE = "face sample/faces --clients 4 --max-images 16"
SCHEME_FLAGS = {
    "iid": "--sizes lognormal:0.5",
    "pathological": "--classes-per-client 3",
    "extended-dirichlet": "--classes-per-client 6",
    "distribution": "--matrix matrix.csv",
    "natural": "--metadata sample/photos.csv --by site",
    "continuous": "--metadata sample/photos.csv --by brightness --strictness 0.5",
}
COMMANDS = [
    f"{FACE} --identities 20 --min-images 8",
    f"{FACE} --preset federated --identities 12 --min-images 10 --probe-images 4",
    "cifar sample/cifar --clients 4",
    "cifar sample/cifar --clients 4 --array-type mxnet --partition dirichlet",
    "imagenet sample/imagenet --num-classes 10 --train-shards 4 --val-shards 2 --shuffle",
    "imagefolder sample/photos --num-classes 5 --seed 3 --size 32",
    "segmentation sample/segmentation/images --masks sample/segmentation/masks --size 32",
    "sweep sample/cifar --alpha 0.01,0.5,100 --seed 0,1 --clients 10",
    "split sample/cifar --clients 8 --partition dirichlet --folds 4 --fold 1 --long-tail 10 "
    "--deal-test --label-noise 0.2 --noisy-clients 0.5 --rotate 0,90",
    "split sample/photos --format indices --metadata sample/photos.csv --group-by brightness "
    "--test 0.2 --clients 6 --client-test 0.2",
    "split sample/cifar --format indices --clients 8 --partition dirichlet --target-skew 0.4",
    *(
        f"split sample/photos --clients 4 --test 0.1 --client-test 0.2 --size 16 --format {kind}"
        for kind in (*FORMATS, "pfllib")
    ),
    *(
        f"split sample/photos --format indices --clients 2 --partition {name} "
        + SCHEME_FLAGS.get(name, "")
        for name in get_args(SchemeName)
    ),
]
DRIVER = """
import json, sys, numpy
from shardsmith.cli.main import main
assert main(["sample", "sample"]) == 0
for number, command in enumerate(json.loads(sys.argv[1])):
    name, source, *flags = command.split()
    assert main([name, source, f"out/{number}", *flags, "--quiet", "--workers", "1"]) == 0, command
print(numpy.__version__)
"""


def build_all(python, folder):
    """The version of NumPy that built it, and every file."""
    folder.mkdir()
    (folder / "matrix.csv").write_text("0.25,0.5," * 4 + "0.1,0.9\n" + "0.3," * 9 + "0.1\n")
    command = [python, "-c", DRIVER, json.dumps(COMMANDS)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()[-1], files_below(folder)


def test_numpy_1_23_and_numpy_2_give_the_same_bytes(tmp_path):
    old_version, old = build_all(sys.executable, tmp_path / "old")
    new_version, new = build_all(ROOT / ".venv/bin/python", tmp_path / "new")
    assert (old_version[:5], new_version[:2]) == ("1.23.", "2.")
    assert sum(name.endswith("manifest.json") for name in new) >= len(COMMANDS)
    assert [name for name in sorted({*old, *new}) if old.get(name) != new.get(name)] == []
