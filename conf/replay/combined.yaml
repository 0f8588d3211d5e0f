defaults:
  - uniform
  - _self_

name: combined
