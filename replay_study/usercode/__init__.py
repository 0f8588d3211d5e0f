"""A user's own code: how it is found, and how it becomes part of a run's identity."""
