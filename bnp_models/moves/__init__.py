"""Compiled moves that several models use, on plain arrays. None asks which prior it has."""
