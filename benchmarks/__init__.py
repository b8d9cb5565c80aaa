"""Whole-process benchmarks of shardsmith, beside the framework way and the floor."""
