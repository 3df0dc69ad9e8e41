"""Stands in for the part of PyCUDA that handwire calls, and runs the `.cu` files on the CPU."""
