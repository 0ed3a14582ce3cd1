"""The Manhattan and Chebyshev kernels."""
