"""Each pod's stamps, and the latencies between them."""
