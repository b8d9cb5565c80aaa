"""Write the chosen identities to their clients."""

from stages.support import artifacts, steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    identities = artifacts.read_json(variant.work / "identities.json")
    steps.write(variant, "client_split", identities)


if __name__ == "__main__":
    run_stage(main, "face")
