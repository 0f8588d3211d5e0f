"""From PyTorch code to a graph, by following the operations that it runs."""
