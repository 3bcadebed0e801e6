"""What every stage shares: tables, the cluster as the log shows it, and the stage contract."""
