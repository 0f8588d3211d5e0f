name: dqn
gamma: 0.99

conv: [] # [filters, kernel] of each
hidden: [32, 32]
activation: relu
norm: null
dueling: false
noisy: false
blocks: 0
network: null # module:Class, in place of the seven above
kwargs: {}
acting_mode: null # training or evaluation
init: null # xavier, or a module's own

loss: mse
loss_kwargs: {}
double: false
atoms: 51 # c51, hl_gauss and qr_dqn
support: null # c51 and hl_gauss
munchausen:
  alpha: 0.9
  temperature: 0.03
n_step: 1
bootstrap_on_truncation: true

exploration: epsilon_greedy
exploration_kwargs: {}
temperature: 1.0 # softmax
epsilon:
  schedule: geometric
  start: 1.0
  end: 0.1
  decay: 0.999 # geometric
  steps: 1000 # exponential and linear
  share: null # of the budget, in place of steps

reset:
  period: null # never
  unit: step
  layers: null # all
  shrink: 0.8
redo:
  period: null # never
  unit: step
  threshold: 0.1

intervention: null # module:name
intervention_kwargs: {}
intervention_period: 1000
intervention_unit: step
