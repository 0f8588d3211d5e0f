# @package _global_
# The settings of CleanRL's c51.py. See docs/comparisons.md.
defaults:
  - cleanrl_dqn
  - override /agent: c51
  - _self_

agent: { atoms: 101, support: [-100, 100] }
optimizer: { eps: 7.8125e-5 } # 0.01 over the batch size
