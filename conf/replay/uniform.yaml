name: uniform
capacity: 4000
batch_size: 32
batch_growth: 1
start: 1024
train_every: 1
sequence_length: null # for a loss of your own
kwargs: {}
