"""What is timed against what, the targets, and the proof that the outputs agree."""
