"""Reproducible training shards from vision datasets."""
