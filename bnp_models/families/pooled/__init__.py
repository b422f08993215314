"""The default base measure for real columns, with its own moves and each row's latent weight."""
