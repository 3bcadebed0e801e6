"""Everything in one process, for `demo` and `up`."""
