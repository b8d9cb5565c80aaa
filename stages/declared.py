"""Stop unless inputs/dvc.yaml knows every variant and path of params.yaml.

Every variant's stages come after this one, so a bare `dvc repro` never builds from stale deps.
"""

from shardsmith.cli.repository import run_script
from shardsmith.repository import layout
from shardsmith.repository.artifacts import write_file
from shardsmith.repository.declare import require_declared_paths
from shardsmith.repository.variants import all_variants


def main() -> None:
    layout.require_no_links(layout.WORK)
    require_declared_paths(all_variants())

    # Always the same, so that this stage reruns no other.
    write_file(layout.DECLARED, b"inputs/dvc.yaml agrees with params.yaml\n")


if __name__ == "__main__":
    run_script(main)
