"""K-means under limits on each cluster's size."""
