"""Flags in, one library call, summary out."""
