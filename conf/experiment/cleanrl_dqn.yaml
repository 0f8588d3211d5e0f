# @package _global_
# The settings of CleanRL's dqn.py. See docs/comparisons.md.
tau: 0.1
steps: 500000
seeds: 10
env: { max_episode_steps: null } # Gymnasium's limits
agent:
  hidden: [120, 84]
  init: torch
  epsilon: { schedule: linear, end: 0.05, share: 0.5 }
replay: { capacity: 10000, batch_size: 128, start: 10000 }
optimizer: { lr: 2.5e-4 }
target: { period: 500 }

sweeps:
  classic_control:
    - env=cart_pole,acrobot,mountain_car
