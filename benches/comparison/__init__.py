"""Times rushmem beside its peers and the hardware's limits, and reports on it."""
