"""A data repository: params.yaml, what its DVC stages share, and what its Makefile runs."""
