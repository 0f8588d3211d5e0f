name: sgd
lr: 0.001
schedule: constant
max_grad_norm: null
weight_decay: 0.0
momentum: 0.0
