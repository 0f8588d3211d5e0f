"""The fused learner: a described network's forward pass, backward pass and optimizer, compiled."""
