"""Moves for several features of each row, under any `process.Process`."""
