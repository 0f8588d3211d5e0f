# Polyak averaging.
name: soft
rate: 0.005
unit: step
