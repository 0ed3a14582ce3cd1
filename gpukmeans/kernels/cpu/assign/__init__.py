"""Label rows, total their clusters and move the centres."""
