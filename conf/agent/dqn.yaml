name: dqn
gamma: 0.99
hidden: [32, 32]
network: null # module:Class, in place of hidden
kwargs: {}
loss: mse
n_step: 1
bootstrap_on_truncation: true
epsilon:
  schedule: geometric
  start: 1.0
  end: 0.1
  decay: 0.999 # geometric
  steps: 1000 # exponential and linear
reset:
  period: null # never
  shrink: 0.8
