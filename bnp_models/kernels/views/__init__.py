"""Moves for a table whose columns each follow one restaurant of a sparse product.

A *view* is a non-degenerate restaurant with at least one column. Inside it, its columns are an
ordinary mixture, so the mixture's moves serve there. The other columns are in the *background*,
where all rows share one cluster. Restaurants with no column are summed out.
"""
