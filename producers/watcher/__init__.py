"""Follows a real cluster through its API server, and writes what it sees as the cluster's log."""
