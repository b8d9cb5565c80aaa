"""File access: listing, file identity, ranged reads, the private cache and fingerprints."""
