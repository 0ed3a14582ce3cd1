"""The kernels for sparse rows."""
