"""One module for each benchmark. `run(step)` calls `step("what it does now")` and yields figures."""
