"""A study as numbers: its grids of scores, and each effect, estimated once."""
