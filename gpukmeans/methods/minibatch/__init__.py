"""Mini-batch k-means, on stored rows and on streams."""
