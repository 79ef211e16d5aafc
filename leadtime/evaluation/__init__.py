"""Error metrics, drift tests, permutation importance and optimizer comparison."""
