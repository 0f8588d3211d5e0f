defaults:
  - uniform
  - _self_

name: prioritized
alpha: 0.6
beta: 0.4
eps: 1.0e-6
