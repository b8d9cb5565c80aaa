"""What all sources share: walking, fingerprints, the private cache, merged reads."""
