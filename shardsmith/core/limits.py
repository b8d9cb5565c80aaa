"""Sizes past which input is refused before anything is allocated for it."""

MAX_PIXELS = 250_000_000
MAX_RECORD_BYTES = 512 * 2**20
MAX_TEXT_BYTES = 16 * 2**20
MAX_CLIENTS = 1_000_000
