"""Kernels for forests and networks, each for CUDA and the CPU. Arrays in, arrays out."""
