# @package _global_
# The DQN of Daley, Nagarajan, White and Machado (2025). See docs/comparisons.md.
tau: 0.25
steps: 1000000
seeds: 10
agent:
  conv: [[16, 3]]
  hidden: [128]
  init: torch
  epsilon: { schedule: linear, end: 0.01, steps: 250000 }
replay: { capacity: 100000, batch_size: 32, start: 1000 }
optimizer: { lr: 2.5e-4, eps: 6.25e-4 } # Twice their eps, since they halve the squared error.
target: { period: 1000 }
log: { evaluate_every: 1000000, evaluation_episodes: 1000, evaluation_epsilon: 0.01 }

sweeps:
  games:
    - env=minatar_asterix,minatar_breakout,minatar_space_invaders
