"""One module per kind of source: find its files, index them, read rows."""
