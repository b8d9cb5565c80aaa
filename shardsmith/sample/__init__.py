"""Generated sample data, in the real source formats."""
