"""Moves for the sparse product under a likelihood for links.

    logit P(i links to j) = bias + sum over restaurants m of W_m[z_im, z_jm],

with W iid Normal(0, weight_sd^2), and symmetric if the graph is undirected. The weights cannot be
integrated out, so they are part of the state, and a move that changes their number proposes them.
"""
