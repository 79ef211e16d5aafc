"""A search's history in the layout of scikit-learn's `cv_results_`."""

from typing import Any

import pandas as pd

from leadtime.search.history import History


def build_cv_results(history: History, candidates: list[dict[str, Any]]) -> dict[str, Any]:
    """`candidates` has each record's parameters. A pruned or failed candidate has no mean, and ranks last."""
    frame, fold_scores = history.to_frame(), -history.records["fold_scores"][:, 0]
    names = dict.fromkeys(name for candidate in candidates for name in candidate)
    return {
        "params": candidates,
        **{f"param_{name}": pd.Series([each.get(name) for each in candidates]).to_numpy() for name in names},
        **{f"split{fold}_test_score": scores for fold, scores in enumerate(fold_scores.T)},
        "mean_test_score": -frame["score"].to_numpy(),
        "std_test_score": fold_scores.std(axis=1),
        "rank_test_score": frame["score"].rank(method="min", na_option="bottom").to_numpy(int),
        **{name: frame[name].to_numpy() for name in ("generation", "status")},
    }
