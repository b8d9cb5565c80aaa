"""What happens to a record between its source and its shard."""
