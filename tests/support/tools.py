"""Programs that tests run: found on PATH or installed into the cache."""
