"""Programs that read the same topics, each run as a process. They report their CPU time on standard output."""
