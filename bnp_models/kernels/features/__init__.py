"""Moves for the IBP and the sparse product, under one linear-Gaussian likelihood or none.

Both priors give each row one *value* of each feature: 0 or 1 in the IBP, a table in the sparse
product. Each table, and each IBP feature's 1, is a column of a binary design matrix B, and

    X = B A + noise,   A iid Normal(0, effect_sd^2),

with a flat prior on the column of ones if there is an intercept. A is integrated out.
"""
