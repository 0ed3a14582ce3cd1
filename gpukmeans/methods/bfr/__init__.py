"""One-pass k-means, after Bradley, Fayyad and Reina."""
