"""World Translation in JAX."""
