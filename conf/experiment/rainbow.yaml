# @package _global_
# What does each of Rainbow's six parts add, on classic control?
defaults:
  - override /agent: rainbow

seeds: 20

arms:
  rainbow: []
  no_atoms: [agent.name=dqn]
  no_double: [agent.double=false]
  no_dueling: [agent.dueling=false]
  no_n_step: [agent.n_step=1]
  no_noise: [agent.noisy=false, agent.exploration=epsilon_greedy]
  no_priorities: [replay=uniform]
  dqn: [agent=dqn]

environments:
  cart_pole: [env=cart_pole, steps=50000]
  acrobot: [env=acrobot, steps=50000]
  mountain_car: [env=mountain_car, steps=100000]
