"""Significance tests of the differences between a sweep's optimizers.

SciPy is imported inside the functions that use it: it is slow to import, and loading a run imports this module.
"""

from dataclasses import dataclass
from itertools import combinations
from math import floor, log2, sqrt

import numpy as np
import pandas as pd

SIGNIFICANCE_LEVEL = 0.05
# Higher is better. They have no unit and can be near zero, so their differences are absolute, not relative.
R2_MEASURES = ("r2", "squared_correlation")


@dataclass(frozen=True)
class Comparison:
    """The optimizers' ranks and tests over blocks.

    A block is a table, seed and optimizer seed on which every optimizer finished.

    Attributes:
        measure: The compared column of the summary.
        spread: Statistics of all finished runs: `table`, `optimizer`, `runs`, `mean`, `std`, `min`, `max`.
        ranks: `optimizer` and `mean_rank`, best first.
        rank_std: The standard deviation of the ranks over the blocks, for each row of `ranks`.
        pairs: A Wilcoxon test for each pair: `better`, `worse`, `difference_percent`, `wins`, `ties`, `losses`, `p`,
            `p_holm`, `significant`. For R², the difference is in percentage points.
        friedman_p: The p-value of Friedman's test, or None without a block or a second optimizer.
        blocks: The number of blocks.
        incomplete_blocks: The number of table and seed pairs that are excluded for a failed or missing run.
    """

    measure: str
    spread: pd.DataFrame
    ranks: pd.DataFrame
    rank_std: pd.Series
    pairs: pd.DataFrame
    friedman_p: float | None
    blocks: int
    incomplete_blocks: int

    @property
    def blocks_needed(self) -> int:
        """The minimum number of blocks with which a pair can differ significantly."""
        # With n blocks a Wilcoxon p-value is at least 2 / 2ⁿ, and Holm multiplies the smallest by the number of pairs.
        return floor(log2(2 * max(len(self.pairs), 1) / SIGNIFICANCE_LEVEL)) + 1

    @property
    def critical_difference(self) -> float:
        """The smallest difference in mean rank that Nemenyi's test finds significant. NaN if there is no test."""
        from scipy import stats

        if (count := len(self.ranks)) < 2:
            return np.nan
        quantile = float(stats.studentized_range.ppf(1 - SIGNIFICANCE_LEVEL, count, np.inf))
        return quantile * sqrt(count * (count + 1) / (12 * self.blocks))

    def find_groups(self) -> list[list[str]]:
        """Return the maximal sequences of two or more optimizers, adjacent in rank, with no significant pair."""
        names, significant = list(self.ranks["optimizer"]), self.pairs[self.pairs["significant"]]
        different = set(map(frozenset, zip(significant["better"], significant["worse"], strict=True)))
        groups, end = [], 0
        for start in range(len(names)):
            previous_end, end = end, max(end, start + 1)
            while end < len(names) and not any(frozenset((name, names[end])) in different for name in names[start:end]):
                end += 1
            if end > previous_end and end - start > 1:
                groups.append(names[start:end])
        return groups

    @property
    def verdict(self) -> str:
        """The outcome of the tests, in sentences."""
        exclusion_note = f" Blocks left out for a failed or missing run: {self.incomplete_blocks}."
        return self._describe_tests() + (exclusion_note if self.incomplete_blocks else "")

    def _describe_tests(self) -> str:
        if not self.blocks:
            return "There are too few runs to tell: on no table and seed did every optimizer finish."
        if self.friedman_p is None:
            return "Only one optimizer was run, so there is nothing to compare."
        if self.blocks < self.blocks_needed:
            return (
                f"There are too few runs to tell: no pair of optimizers can differ at the {SIGNIFICANCE_LEVEL:.0%} "
                f"level with fewer than {self.blocks_needed} blocks (tables × seeds), and this sweep has "
                f"{self.blocks}. Add seeds."
            )
        test = "sign test" if len(self.ranks) == 2 else "Friedman test"
        overall = f"Over {self.blocks} blocks (tables × seeds), the {test} on ranks gives p = {self.friedman_p:.2g}."
        return " ".join([overall, *self._describe_pairs()])

    def _describe_pairs(self) -> list[str]:
        unit = " percentage points" if self.measure in R2_MEASURES else "%"
        sentences = [
            f"{pair.better} beats {pair.worse} by a median of {pair.difference_percent:.2g}{unit} "
            f"(corrected p = {pair.p_holm:.2g})."
            for pair in self.pairs[self.pairs["significant"]].itertuples()
        ]
        if len(sentences) < len(self.pairs):
            scope = "in any other pair" if sentences else "between any two optimizers"
            sentences.append(f"There is no detectable difference {scope}.")
        return sentences


def select_comparison_score(summary: pd.DataFrame) -> str:
    """Return "cold_score" if every finished run of `summary` has one, as under `exact=True`; else "cv_score"."""
    return "cold_score" if summary.loc[summary["status"] == "done", "cold_score"].notna().all() else "cv_score"


def compare_optimizers(summary: pd.DataFrame, measure: str = "cv_score") -> Comparison:
    """Rank and test the optimizers of a sweep.

    Args:
        summary: A row for each run, with the columns `table`, `optimizer`, `seed`, `status` and `measure`,
            and optionally `optimizer_seed`.
        measure: The column to compare. Lower is better, except in `R2_MEASURES`. A value that is not finite counts
            as a failure.
    """
    values = summary[measure].astype(float)
    runs = summary.assign(value=values.where((summary["status"] == "done") & np.isfinite(values)))
    spread = runs.groupby(["table", "optimizer"], sort=False)["value"].agg(["count", "mean", "std", "min", "max"])
    keys = [name for name in ("table", "seed", "optimizer_seed", "optimizer") if name in runs]
    scores, is_r2 = runs.groupby(keys)["value"].first().unstack(), measure in R2_MEASURES
    blocks = (-scores if is_r2 else scores).dropna()
    ranks = blocks.rank(axis=1).mean().dropna().sort_values(kind="stable")
    return Comparison(
        measure=measure,
        spread=spread.rename(columns={"count": "runs"}).reset_index(),
        ranks=ranks.rename("mean_rank").reset_index(),
        rank_std=blocks.rank(axis=1).std()[ranks.index].reset_index(drop=True),
        pairs=_compare_all_pairs(blocks[ranks.index], is_relative=not is_r2),
        friedman_p=_compute_friedman_p_value(blocks.to_numpy()) if len(ranks) > 1 else None,
        blocks=len(blocks),
        incomplete_blocks=len(scores) - len(blocks),
    )


def apply_holm_correction(p_values: np.ndarray) -> np.ndarray:
    """Return Holm's step-down correction of `p_values` (n,), in the same order."""
    sort_indices = np.argsort(p_values)
    corrected = np.empty(len(p_values))
    corrected[sort_indices] = np.maximum.accumulate(p_values[sort_indices] * np.arange(len(p_values), 0, -1))
    return np.minimum(corrected, 1)


def _compute_friedman_p_value(scores: np.ndarray) -> float:
    """`scores` has the shape (blocks, optimizers)."""
    from scipy import stats

    is_untied = np.ptp(scores, axis=1) > 0
    if not is_untied.any():
        return 1.0
    if scores.shape[1] == 2:  # SciPy requires three samples; for two, Friedman's test is the sign test
        return float(stats.binomtest(int((scores[:, 0] < scores[:, 1]).sum()), int(is_untied.sum())).pvalue)
    return float(stats.friedmanchisquare(*scores.T).pvalue)


def _compare_all_pairs(blocks: pd.DataFrame, is_relative: bool) -> pd.DataFrame:
    rows = [
        _compare_pair(blocks[first], blocks[second], is_relative) for first, second in combinations(blocks.columns, 2)
    ]
    pairs = pd.DataFrame(rows, columns=["better", "worse", "difference_percent", "wins", "ties", "losses", "p"])
    corrected = apply_holm_correction(pairs["p"].to_numpy(dtype=float))
    return pairs.assign(p_holm=corrected, significant=corrected < SIGNIFICANCE_LEVEL)


def _compare_pair(first: pd.Series, second: pd.Series, is_relative: bool) -> tuple[object, ...]:
    from scipy import stats

    # Relative differences, so that a table in minutes does not outweigh one in days.
    gains = ((second - first) / ((first.abs() + second.abs()) / 2 if is_relative else 1)).fillna(0)
    nonzero_gains = gains[gains != 0]
    if (np.sign(nonzero_gains) * nonzero_gains.abs().rank()).sum() < 0:  # the signed-rank sum decides which is better
        return _compare_pair(second, first, is_relative)
    p_value = float(stats.wilcoxon(nonzero_gains).pvalue) if len(nonzero_gains) else 1.0
    wins, ties, losses = (gains > 0).sum(), (gains == 0).sum(), (gains < 0).sum()
    return first.name, second.name, 100 * gains.median(), wins, ties, losses, p_value
