"""The saved format and its upgrades, with summaries and queries that need no model or PyMC."""
