# @package _global_
# The RL Baselines3 Zoo's tuned settings for Stable-Baselines3's DQN. See docs/comparisons.md.
seeds: 5
agent:
  hidden: [256, 256]
  init: torch
  loss: huber
  epsilon: { schedule: linear }
optimizer: { max_grad_norm: 10 }
log: { evaluate_every: 10000, evaluation_episodes: 100 }

environments:
  cart_pole:
    [env=cart_pole, steps=50000, tau=0.5, replay.train_every=256, optimizer.lr=2.3e-3,
     replay.batch_size=64, replay.capacity=100000, replay.start=1000, target.period=10,
     agent.epsilon.share=0.16, agent.epsilon.end=0.04]
  acrobot:
    [env=acrobot, steps=100000, tau=1, replay.train_every=4, optimizer.lr=6.3e-4,
     replay.batch_size=128, replay.capacity=50000, replay.start=0, target.period=250,
     agent.epsilon.share=0.12, agent.epsilon.end=0.1]
  mountain_car:
    [env=mountain_car, env.max_episode_steps=200, steps=120000, tau=0.5, replay.train_every=16,
     optimizer.lr=4e-3, replay.batch_size=128, replay.capacity=10000, replay.start=1000,
     target.period=600, agent.gamma=0.98, agent.epsilon.share=0.2, agent.epsilon.end=0.07]
