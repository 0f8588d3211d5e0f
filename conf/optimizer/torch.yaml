name: torch
id: null # such as AdamW, or module:Class
kwargs: {}
lr: 0.001
schedule: constant
max_grad_norm: null
weight_decay: 0.0
