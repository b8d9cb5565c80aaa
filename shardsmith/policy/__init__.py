"""Who gets what: arrays in, arrays out, no I/O."""
