"""Moves for a partition of the rows with one atom per cluster."""
