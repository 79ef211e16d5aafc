"""`fit_model`: preprocessing, the search, the final fits, calibration and baselines."""
