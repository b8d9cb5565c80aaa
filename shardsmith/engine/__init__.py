"""Turn a plan into a published dataset folder, in any format."""
