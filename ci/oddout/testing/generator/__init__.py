"""Writes JAX programs and their inputs from a seed, the same on every backend."""
