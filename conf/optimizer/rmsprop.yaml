name: rmsprop
lr: 0.001
schedule: constant
max_grad_norm: null
weight_decay: 0.0
alpha: 0.99
eps: 1.0e-8
