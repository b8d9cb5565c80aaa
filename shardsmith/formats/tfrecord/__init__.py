"""TFRecord shards of labelled pictures."""
