"""A seeded, simulated cluster that emits a watcher's log and acts on podledger's decisions.

Start at `simulation.Simulation`. Only `live` knows a clock or Kafka.
"""
