"""Statistics, as pure functions of arrays.

Throughout, the last axis is the seed, so the unit of every interval is the run. Where a function
says that it allows gaps, NaN marks a missing run. Resampling has a fixed stream of its own.
"""
