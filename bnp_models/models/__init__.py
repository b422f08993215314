"""A folder for each model. `bnp_models.registry` finds their records."""
