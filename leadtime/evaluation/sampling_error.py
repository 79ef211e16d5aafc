"""The sampling error of a mean over samples that come in correlated groups."""

import numpy as np
import pandas as pd


def get_group_codes(samples: pd.DataFrame) -> np.ndarray:
    """Return the column `group`, or a code of its own for each sample if there are no groups."""
    has_groups = "group" in samples and samples["group"].notna().all()
    return samples["group"].to_numpy(int) if has_groups else np.arange(len(samples))


def compute_design_effect(scores: np.ndarray, groups: np.ndarray) -> float:
    """Return Kish's design effect: the number of grouped samples that are worth one independent sample."""
    codes = pd.factorize(groups)[0]
    sizes, deviations = np.bincount(codes), scores - scores.mean()
    maximum = float(sizes @ sizes / len(codes))
    if len(sizes) < 2 or deviations @ deviations < 1e-18:
        return maximum
    totals = np.bincount(codes, deviations)
    return float(np.clip(totals @ totals / (deviations @ deviations) * len(sizes) / (len(sizes) - 1), 1, maximum))


def compute_standard_error(scores: np.ndarray, groups: np.ndarray) -> float:
    """Return the standard error of the mean of `scores`; inf for a single one."""
    if len(scores) < 2:
        return np.inf
    return float(scores.std(ddof=1) * np.sqrt(compute_design_effect(scores, groups) / len(scores)))
