# @package _global_
# Do the usual remedies for lost plasticity rescue a high replay ratio?
seeds: 20
log:
  diagnostics_every: 2500

arms:
  baseline: []
  layer_norm: [agent.norm=layer]
  weight_decay: [optimizer.weight_decay=0.1]
  resets:
    - agent.reset.period=20000
    - agent.reset.unit=update
    - agent.reset.layers=1
    - agent.reset.shrink=0
  redo: [agent.redo.period=1000, agent.redo.threshold=0.1]

environments:
  cart_pole: [env=cart_pole, steps=50000]
  acrobot: [env=acrobot, steps=50000]
  mountain_car: [env=mountain_car, steps=100000]

sweeps:
  tau: ["tau=1,4,16"]
