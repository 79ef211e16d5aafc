"""One immutable `Dataset` from a table: outcomes, censoring, event logs, leakage and splits."""
