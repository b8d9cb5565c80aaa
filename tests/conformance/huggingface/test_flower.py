import re
import subprocess
import sys

from shardsmith.pipelines.split import split
from tests.support.examples import ROOT
from tests.support.known_images import QUIETLY


def test_the_app_trains_to_well_above_chance(sample, tmp_path):
    options = {"clients": 2, "partition": "dirichlet", "alpha": 0.5, "rename": "image=img"}
    split(sample / "photos", out := tmp_path / "my set", format="huggingface", **options, **QUIETLY)
    command = [
        "timeout",
        "--signal=INT",
        "600",
        sys.executable,
        ROOT / "examples/flower/run.py",
        out,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    said = done.stdout + done.stderr
    scores = dict(re.findall(r"round (\d): accuracy (\d+)%, chance 10%", said))
    assert (done.returncode, scores.get("0")) == (0, "10"), said
    assert said.count("Received 2 results and 0 failures") == 3, said
    assert int(scores["3"]) > 40, said
