"""The primitives that touch every row: generic ones, and fused ones for the CPU and CUDA."""
