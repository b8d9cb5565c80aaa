"""The pipelines by name. Each is imported on use, so a command loads only its own."""

import importlib
from typing import Any

from shardsmith.engine.job import Pipeline

PIPELINES = ("face", "cifar", "imagenet", "imagefolder", "segmentation", "split", "sweep")


def pipeline_named(name: str) -> Pipeline[Any, Any]:
    pipeline: Pipeline[Any, Any] = importlib.import_module(f"shardsmith.pipelines.{name}").PIPELINE
    return pipeline
