"""One module per command: each chooses a source, a plan, a transform and a output."""
