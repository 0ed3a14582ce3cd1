"""The tests mirror the package. `tests.support` holds the oracle, the cases and the backends."""
