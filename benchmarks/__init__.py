"""Measurements of speed. Run them on a quiet machine with `make bench`."""
