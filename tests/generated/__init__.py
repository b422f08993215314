"""Tiny hand-written models, made from a seed, and their posteriors by brute force."""
