"""Array helpers, devices, other libraries' arrays, threads and atomic writes."""
