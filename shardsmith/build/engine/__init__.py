"""The part of a build that is the same for every format."""
