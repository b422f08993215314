"""A wide table's clusters lie in a few factor scores (Baek, McLachlan and Flack, 2010).

Row n has a weight w_n and r scores u_n. In cluster k, its D transformed cells are

    w_n ~ Gamma(df / 2, df / 2), below 4
    u_n ~ Normal(location_k, covariance_k / w_n)
    y_n ~ Normal(intercept + c_n G + u_n A, diag(noise_sd^2) / w_n)

where c_n has the row's covariates, G their effects and A the loadings. So a cluster is Student's t
with the scale A' covariance_k A + diag(noise_sd^2). The mixture's usual moves take the scores as
data. Start with ``layer.py``, which has the other moves.
"""
