"""The fused learner for PyTorch code: its traces, their programs, and what runs those."""
