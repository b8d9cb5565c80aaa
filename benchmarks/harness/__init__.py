"""Running, timing and reporting."""
