"""Hugging Face datasets: Parquet for `load_dataset`, and Arrow for `load_from_disk`."""
