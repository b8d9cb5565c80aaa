"""One short script per DVC stage: python -m stages.NAME VARIANT."""
