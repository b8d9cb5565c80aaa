"""One module per format: read a shard once, and say what it holds and what is wrong."""
