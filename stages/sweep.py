"""Write a partition for each combination of the listed values, and its shards if asked."""

from shardsmith.cli.repository import run_stage
from shardsmith.pipelines.sweep import open_source, plan_jobs
from shardsmith.repository.publish import start_build, write_and_publish
from shardsmith.repository.variants import Variant


def main(variant: Variant) -> None:
    with start_build(variant) as build:
        source = open_source(variant.params, build.pool)
        jobs = plan_jobs(variant.params, source, None, build.pool)
        summary = write_and_publish(variant, build, source, jobs)

    print(summary)


if __name__ == "__main__":
    run_stage(main, "sweep")
