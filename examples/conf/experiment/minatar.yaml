# @package _global_
defaults:
  - override /env: gymnasium

steps: 100000
env:
  id: examples.minatar_dqn:MinAtar/Breakout-v1
  max_episode_steps: 2500
agent:
  network: examples.minatar_dqn:ConvNet
  loss: huber
  epsilon: { schedule: linear, steps: 20000 }
replay: { capacity: 100000, start: 5000 }
optimizer: { lr: 0.00025 }
target: { period: 1000 }
