"""TFRecord shards of labelled images."""
