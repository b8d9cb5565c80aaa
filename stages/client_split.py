"""Write each client's RecordIO files, with the identities that select_ids chose."""

from shardsmith.cli.repository import run_stage
from shardsmith.pipelines.face import open_source, plan_jobs
from shardsmith.repository.artifacts import read_json
from shardsmith.repository.publish import start_build, write_and_publish
from shardsmith.repository.variants import Variant


def main(variant: Variant) -> None:
    identities = read_json(variant.work / "identities.json")

    with start_build(variant) as build:
        source = open_source(variant.params, build.pool)
        jobs = plan_jobs(variant.params, source, identities, build.pool)
        summary = write_and_publish(variant, build, source, jobs)

    print(summary)


if __name__ == "__main__":
    run_stage(main, "face")
