"""Moves for a likelihood that the user wrote, of which they can only ask values.

So nothing is integrated out. The moves are NumPy around that function; loops over rows compile.
"""
