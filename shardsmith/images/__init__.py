"""Decoding, resizing and masks."""
