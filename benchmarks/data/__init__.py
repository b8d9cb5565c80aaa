"""Generated sources with the size and texture of the real ones."""
