defaults:
  - dqn
  - _self_

name: hl_gauss
