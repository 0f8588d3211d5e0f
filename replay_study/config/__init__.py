"""From `conf/` and the command line to typed configs."""
