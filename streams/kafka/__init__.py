"""How podledger connects to Kafka and lays its log out there."""
