defaults:
  - dqn
  - _self_

name: qr_dqn
