"""Write the records of the classes that select_classes chose, and their DALI indexes."""

from shardsmith.cli.repository import run_stage
from shardsmith.pipelines.imagenet import open_source, plan_jobs
from shardsmith.repository.artifacts import read_json
from shardsmith.repository.publish import start_build, write_and_publish
from shardsmith.repository.variants import Variant


def main(variant: Variant) -> None:
    classes = read_json(variant.work / "classes.json")

    with start_build(variant) as build:
        source = open_source(variant.params, build.pool)
        jobs = plan_jobs(variant.params, source, classes, build.pool)
        summary = write_and_publish(variant, build, source, jobs)

    print(summary)


if __name__ == "__main__":
    run_stage(main, "imagenet")
