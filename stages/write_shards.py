"""Write the clients and holdouts of the saved partition."""

from shardsmith.cli.repository import run_stage
from shardsmith.pipelines.split import open_source, plan_jobs
from shardsmith.repository.artifacts import read_file
from shardsmith.repository.publish import start_build, write_and_publish
from shardsmith.repository.variants import Variant
from shardsmith.sidecars.partition import decode


def main(variant: Variant) -> None:
    path = variant.work / "partition.json"
    partition = decode(read_file(path), str(path))

    with start_build(variant) as build:
        source = open_source(variant.params, build.pool)
        jobs = plan_jobs(variant.params, source, partition, build.pool)
        summary = write_and_publish(variant, build, source, jobs)

    print(summary)


if __name__ == "__main__":
    run_stage(main, "split")
