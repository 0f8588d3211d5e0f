# @package _global_
# The plasticity study, with two more arms.
defaults:
  - plasticity

arms:
  light_decay: [optimizer.weight_decay=0.01]
  rare_resets: [agent.reset.period=20000, agent.reset.layers=1, agent.reset.shrink=0]
