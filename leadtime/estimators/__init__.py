"""The solver, the search and the column selectors as scikit-learn estimators."""
