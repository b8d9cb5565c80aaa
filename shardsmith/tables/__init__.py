"""The small files that people write: class lists, metadata, matrices and palettes."""
