# @package _global_
seeds: 30
steps: 100000
log:
  diagnostics_every: 2500
sweeps:
  resets:
    - tau=1,4,16
    - agent.reset.period=null,20000
