"""Summaries and predictions from a result alone. None of them needs the model or PyMC."""
