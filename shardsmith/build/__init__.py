"""Turning a plan into a published dataset folder."""
