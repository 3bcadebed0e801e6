"""`podledger plan`: one provisioning pass and one disruption pass over a snapshot."""
