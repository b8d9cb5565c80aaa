"""The sizes in which the scans read."""

# Small enough to be searched and hashed from the processor's cache.
BLOCK_BYTES = 2**19
PAGE_BYTES = 2**12
