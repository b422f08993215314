"""Moves for a partition of the rows with one atom per cluster, under any `urn.Urn`."""
