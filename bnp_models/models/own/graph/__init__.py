"""Read a hand-written model's graph, to learn which terms belong to which row and slot."""
