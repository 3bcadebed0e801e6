"""The Faust worker that runs the folds over Kafka."""
