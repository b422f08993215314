"""Exact laws and simulators of random partitions and feature allocations."""
