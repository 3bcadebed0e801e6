"""The log's records, the folds over them, and the Faust agents around the folds."""
