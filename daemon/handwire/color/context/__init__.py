"""Trains the context network. Only this package needs PyTorch: the `train` extra."""
