"""Folds a log from files or topics, with no worker.

for log in open_logs(files, connection, cluster):
    for batch in fold(log, notes):
        batch.records, batch.output, batch.tables
"""
