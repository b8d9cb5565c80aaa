"""The files beside a dataset's shards: the manifest, classes, partition and provenance."""
