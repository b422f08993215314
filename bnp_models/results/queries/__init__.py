"""Questions about new rows and missing cells, answered from a result alone.

`predictive.Predictive` gives a row's law under one draw. The queries average it over the draws.
"""
