# @package _global_
# Huang, Ou and Wang, "Comparison and analysis of DQN performance with different hyperparameters".
defaults:
  - override /env: cart_pole
  - override /target: soft

episodes: 600
seeds: 10
agent:
  hidden: [128, 128]
  loss: huber
  epsilon: { schedule: exponential, start: 0.9, end: 0.05, steps: 1000 }
replay: { capacity: 10000, batch_size: 128, start: null }
optimizer: { lr: 0.0001 }

sweeps:
  capacity:
    - replay.capacity=1000,5000,10000,20000,40000
  gamma:
    - agent.gamma=0.90,0.91,0.92,0.93,0.94,0.95,0.96,0.97,0.98,0.99,1.00
  gamma_under_literal_rules:
    - agent.gamma=0.90,0.91,0.92,0.93,0.94,0.95,0.96,0.97,0.98,0.99,1.00
    - agent.bootstrap_on_truncation=false
    - target.unit=episode
  learning_rate:
    - optimizer.lr=0.00005,0.0001,0.0005
    - optimizer.schedule=constant,cosine
  fixed_batch:
    - replay.batch_size=128,256
  growing_batch:
    - replay.batch_size=32,64,128,256,512
    - replay.batch_growth=2
