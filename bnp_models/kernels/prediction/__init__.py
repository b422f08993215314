"""The predictive law of one row, given one draw of the other rows' structure."""
