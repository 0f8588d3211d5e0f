# @package _global_
seeds: 20
steps: 20000

arms:
  one_step: []
  three_step: [agent.n_step=3]

environments:
  CartPole: [env=cart_pole]
  Acrobot: [env=acrobot]

sweeps:
  tau: ["tau=1,8"]
