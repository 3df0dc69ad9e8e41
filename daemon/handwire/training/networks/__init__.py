"""Trains any `Network` with PyTorch on the CPU. Needs the `train` extra."""
