"""Kernels over the distances between all rows of two sets."""
