"""Forest kernels, each as CUDA and as Numba. They take arrays and return arrays."""
