"""Brute-force answers. Nothing in this folder imports bnp_models."""
