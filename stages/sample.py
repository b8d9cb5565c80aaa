"""Generate the sample sources that params.yaml names."""

import tempfile
from pathlib import Path

from shardsmith.cli.repository import run_script
from shardsmith.repository import layout
from shardsmith.repository.sample import replace_sample
from shardsmith.sample.generate import write_sample


def main() -> None:
    layout.SCRATCH.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".sample-", dir=layout.SCRATCH) as draft:
        write_sample(Path(draft))
        replace_sample(Path(draft))


if __name__ == "__main__":
    run_script(main)
