"""One short script for each DVC stage: python -m stages.NAME VARIANT."""
