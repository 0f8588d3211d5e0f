"""From a grid of configs to a plan: which runs, in what order, at what cost, stored where."""
