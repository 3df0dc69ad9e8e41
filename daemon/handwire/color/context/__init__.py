"""Trains the mask network. Only this package needs PyTorch: the `train` extra."""
