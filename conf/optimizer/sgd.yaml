name: sgd
lr: 0.001
schedule: constant
max_grad_norm: null
momentum: 0.0
