"""The first screen: what the model found, and what qualifies it, in sentences."""
