"""The sink: node conditions, and the exposition of every measurement."""
