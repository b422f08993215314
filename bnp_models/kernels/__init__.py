"""Compiled moves on plain arrays. Each takes a generator, and changes its state in place."""
