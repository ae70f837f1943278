"""A policy's network as a graph of operators, run in NumPy or, with gradients, in JAX."""
