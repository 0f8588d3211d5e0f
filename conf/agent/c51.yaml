defaults:
  - dqn
  - _self_

name: c51
