"""A computation as a graph of a few operations on float32 tensors, and its gradient.

It knows nothing of torch or of machine code. Whole numbers and booleans are held as floats.
"""
