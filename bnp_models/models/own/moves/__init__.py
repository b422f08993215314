"""Moves for a likelihood that the user wrote, of which they can only ask values.

So nothing is integrated out. The moves are kernels, which compile once for all models and call a
model's density through its address. ``tuning.py`` and the search are Python around them.
"""
