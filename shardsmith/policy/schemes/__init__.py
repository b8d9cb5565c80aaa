"""The partition schemes, one to a module, and the steps that they share."""
