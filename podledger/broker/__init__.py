"""A real single-node Apache Kafka on loopback, for people who have none at hand."""
