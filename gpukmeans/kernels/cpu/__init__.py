"""Fused CPU kernels: Numba with explicit vectors, on our own threads."""
