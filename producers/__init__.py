"""What writes the log: the watcher, the file readers and the simulator."""
