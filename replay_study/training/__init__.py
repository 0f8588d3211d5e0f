"""One DQN run: a config and a seed go in, logs come out. No Hydra, files or plots."""
