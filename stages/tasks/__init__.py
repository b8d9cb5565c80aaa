"""What the Makefile runs before, after and beside the stages."""
