# Every key is described in docs/configuration.md.
defaults:
  - _self_
  - env: mountain_car
  - replay: uniform
  - agent: dqn # after replay, which an agent's file may choose
  - optimizer: adam
  - target: hard
  - executor: local
  - experiment: null
  - override hydra/help: replay_study
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

tau: 1 # updates per environment step
steps: 250000
episodes: null # in place of steps
seed: 0
seeds: null # in place of seed: 0 to N-1
rounds: null # in place of seeds: such as [10,20,40], to run until decided
points: null # of a search over intervals, and keys that are tagged tune; null is 32
tune_across: [] # such as [environment]
table: null # a CSV file with a configuration in each row

env:
  wrappers: []
  bounds: null # [worst, best] return, for an environment of your own

learner: auto
device: cpu

log:
  diagnostics_every: null
  metrics: [] # module:function
  evaluate_every: null
  evaluation_episodes: 10
  evaluation_epsilon: 0.0
  save_network: false

store: multirun
study: null # named after the command
workers: null # one per core
checkpoint_seconds: 300
dry_run: false
draw: false # the report, early and at the end

# A preset's lists of overrides, by name.
environments: {}
arms: {}
sweeps: {}
