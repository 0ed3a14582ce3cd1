"""Trees of clusters: hierarchical k-means, and bisecting k-means with its two branches."""
