"""The fused learner: a ReLU MLP's forward pass, backward pass and optimizer, in vector code."""
