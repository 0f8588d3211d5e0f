# @package _global_
# Paul and Nema, "Understanding the effect of varying amounts of replay per step".
defaults:
  - override /target: burst

seeds: 30
sweeps:
  tau:
    - tau=1,2,4,8,16,32
  learning_rate:
    - tau=1,4
    - optimizer.lr=0.0001,0.001,0.01,0.1
  batch:
    - tau=1,4
    - replay.batch_size=8,16,32,64,128,256,512,1024
  capacity:
    - tau=1,4
    - replay.capacity=500,1000,4000,10000,20000,100000,200000,250000
  target_period:
    - tau=1,4
    - target.period=8,32,128,256,512,1024
