defaults:
  - dqn
  - _self_

name: munchausen
