"""The result of a fit: its queries, its profiles and its file."""
