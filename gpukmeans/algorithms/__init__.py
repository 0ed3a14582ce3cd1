"""The algorithms, written once for every device, kernel set and source."""
