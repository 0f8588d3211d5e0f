# @package _global_
# Every combination of the values that replay_frequency varies one at a time.
seeds: 30
sweeps:
  grid:
    - tau=1,2,4,8,16,32
    - optimizer.lr=0.0001,0.001,0.01,0.1
    - replay.batch_size=8,16,32,64,128,256,512,1024
    - replay.capacity=500,1000,4000,10000,20000,100000,200000,250000
    - target.period=8,32,128,256,512,1024
