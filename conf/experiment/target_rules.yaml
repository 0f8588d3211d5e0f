# @package _global_
# Does the effect of replay depend on what "refresh every 128" means?
seeds: 30
sweeps:
  in_steps:
    - target=hard,burst
    - tau=1,4,8
    - optimizer.lr=0.0001,0.001,0.01,0.1
  in_updates:
    - target.unit=update
    - tau=1,4,8
    - optimizer.lr=0.0001,0.001,0.01,0.1
