"""NumPy arrays that load by memory-mapping."""
