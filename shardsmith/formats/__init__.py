"""One module per file format: bytes in, bytes out."""
