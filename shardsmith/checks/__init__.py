"""Validation and inspection."""
