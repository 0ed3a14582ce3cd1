"""What every CPU kernel is built on: compiling, loading, vectors, threads and reading rows."""
