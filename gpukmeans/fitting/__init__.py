"""`fit` and its siblings: each checks its arguments, runs an algorithm and returns a model."""
