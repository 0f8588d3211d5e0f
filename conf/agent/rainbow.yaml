# @package _global_
# Hessel et al. (2018): six parts, each of which can be switched off.
defaults:
  - dqn@agent
  - _self_
  - override /replay: prioritized

agent:
  name: rainbow
  double: true
  dueling: true
  n_step: 3
  noisy: true
  exploration: greedy
