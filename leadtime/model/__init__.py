"""The fitted model: schema, feature pipeline, regressor and predictive distribution. It needs neither Ray nor Numba."""
