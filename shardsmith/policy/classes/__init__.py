"""Choosing classes: by name, by a published list, or by seed."""
