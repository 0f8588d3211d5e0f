name: adam
lr: 0.001
schedule: constant
max_grad_norm: null
beta1: 0.9
beta2: 0.999
eps: 1.0e-8
