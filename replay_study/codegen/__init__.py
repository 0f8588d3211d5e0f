"""From a graph to machine code: `schedule` plans kernels, `loops` emits them, `program` runs them.

Vectors have 16 lanes on every CPU, and no choice that orders a sum depends on the CPU. So the
bits are the same wherever there is fused multiply-add.
"""
