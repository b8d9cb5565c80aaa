"""Each job as a user of another tool would do it. Each runs in that tool's environment."""
