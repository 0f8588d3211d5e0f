"""What a network is: its description, its first weights, and its form as a torch module."""
