"""The least that a job can take: its reading, decoding and writing, with no checks."""
