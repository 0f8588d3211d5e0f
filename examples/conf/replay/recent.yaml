defaults:
  - uniform
  - _self_

name: examples.recent:Recent
kwargs:
  window: 1000
