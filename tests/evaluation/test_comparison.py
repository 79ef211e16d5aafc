import numpy as np
import pandas as pd
import pytest

from leadtime.evaluation.comparison import apply_holm_correction, compare_optimizers, select_comparison_score

pytestmark = pytest.mark.filterwarnings("error")

SCORES = np.arange(10.0, 20.0)


def make_summary(table="blocks", **scores):
    return pd.DataFrame(
        {"table": table, "optimizer": name, "seed": seed, "status": "done", "cv_score": score}
        for name, values in scores.items()
        for seed, score in enumerate(values)
    )


def test_consistent_ranking_is_significant():
    comparison = compare_optimizers(make_summary(bat=SCORES + 3, pso=SCORES, ga=SCORES + 1))
    assert comparison.ranks.to_numpy().tolist() == [["pso", 1], ["ga", 2], ["bat", 3]]
    assert comparison.friedman_p == pytest.approx(np.exp(-10))  # χ² = n(k − 1) = 20, on two degrees of freedom
    assert comparison.pairs["p"].tolist() == pytest.approx([2 / 2**10] * 3)
    assert comparison.pairs["p_holm"].tolist() == pytest.approx([6 / 2**10] * 3)
    assert comparison.spread.iloc[1].tolist() == ["blocks", "pso", 10, 14.5, pytest.approx(3.02765), 10, 19]
    assert "pso beats ga by a median of 6.7% (corrected p = 0.0059)." in comparison.verdict
    assert "no detectable" not in comparison.verdict


def test_noise_is_not_significant():
    noisy = SCORES + np.resize([0.1, -0.1], 10)
    assert "no detectable difference between any two" in compare_optimizers(make_summary(pso=SCORES, ga=noisy)).verdict
    verdict = compare_optimizers(make_summary(pso=SCORES, ga=noisy, bat=SCORES + 1)).verdict
    assert "ga beats bat" in verdict and "no detectable difference in any other pair" in verdict


@pytest.mark.parametrize("names", [["pso", "ga"], ["pso", "ga", "bat"]])
def test_identical_scores_tie_even_at_zero(names):
    comparison = compare_optimizers(make_summary(**dict.fromkeys(names, SCORES - 10)))
    assert comparison.friedman_p == 1
    assert (comparison.pairs[["p_holm", "ties", "difference_percent"]] == [1, 10, 0]).all(axis=None)
    assert "no detectable difference" in comparison.verdict


def test_two_optimizers_use_sign_test():
    comparison = compare_optimizers(make_summary(pso=SCORES, ga=SCORES + np.array([0, -1] + [2] * 8)))
    assert comparison.friedman_p == pytest.approx(2 * (1 + 9) / 2**9)
    assert comparison.pairs.loc[0, ["better", "wins", "ties", "losses"]].tolist() == ["pso", 8, 1, 1]


@pytest.mark.parametrize(("optimizer_count", "min_blocks"), [(2, 6), (5, 9)])
def test_blocks_needed_is_minimum_for_significance(optimizer_count, min_blocks):
    insufficient, sufficient = (
        compare_optimizers(make_summary(**{f"o{i}": SCORES[:seed_count] + i for i in range(optimizer_count)}))
        for seed_count in (min_blocks - 1, min_blocks)
    )
    assert "too few runs" in insufficient.verdict and f"fewer than {min_blocks} blocks" in insufficient.verdict
    assert not insufficient.pairs["significant"].any()
    assert "too few" not in sufficient.verdict and sufficient.pairs["significant"].all()


def test_comparison_is_invariant_to_table_unit():
    days = make_summary("days", pso=SCORES, ga=SCORES + 2)
    unscaled, scaled = (
        compare_optimizers(pd.concat([days, make_summary("other", pso=(SCORES + 0.1) * unit, ga=SCORES * unit)]))
        for unit in (1, 1440)
    )
    pd.testing.assert_frame_equal(unscaled.pairs, scaled.pairs)
    assert scaled.pairs.loc[0, "better"] == "pso"


def test_blocks_with_failed_or_missing_run_are_excluded():
    summary = make_summary(pso=SCORES, ga=SCORES[:9] + 1).rename(columns={"cv_score": "mape"})
    summary.loc[0, "status"] = "failed"
    summary.loc[1, "mape"] = np.nan
    comparison = compare_optimizers(summary, "mape")
    assert (comparison.blocks, comparison.incomplete_blocks) == (7, 3)
    assert comparison.spread["runs"].tolist() == [8, 9]
    assert comparison.verdict.endswith("failed or missing run: 3.")


def test_verdict_reports_single_optimizer_and_all_runs_failed():
    single = compare_optimizers(make_summary(pso=SCORES))
    assert single.pairs.empty and single.friedman_p is None and "Only one optimizer" in single.verdict
    failed = compare_optimizers(make_summary(pso=SCORES, ga=SCORES).assign(status="failed", cv_score=None))
    assert failed.pairs.empty and failed.ranks.empty and "too few runs" in failed.verdict


def test_holm_correction_matches_worked_example():
    # Sorted, times 5, 4, 3, 2, 1: 0.05, 0.12, 0.105, 1.2, 0.7; then the running maximum, clipped to 1.
    assert apply_holm_correction(np.array([0.035, 0.6, 0.01, 0.7, 0.03])) == pytest.approx([0.12, 1, 0.05, 1, 0.12])


def test_cold_score_is_selected_only_if_every_finished_run_has_one():
    summary = make_summary(pso=SCORES[:2]).assign(cold_score=[1.0, np.nan])
    assert select_comparison_score(summary) == "cv_score"
    assert select_comparison_score(summary.assign(status=["done", "failed"])) == "cold_score"


def test_higher_r2_is_better_and_differences_are_absolute():
    summary = make_summary(pso=SCORES / 100 - 0.15, ga=SCORES / 100 - 0.13).rename(columns={"cv_score": "r2"})
    comparison = compare_optimizers(summary, "r2")
    assert comparison.spread["mean"].tolist() == pytest.approx([-0.005, 0.015])
    assert comparison.ranks["optimizer"].tolist() == ["ga", "pso"]
    assert "ga beats pso by a median of 2 percentage points" in comparison.verdict


def test_critical_difference_matches_published_value():
    # Demšar (2006), section 3.2.2: four classifiers on 14 data sets.
    summary = make_summary(**{name: np.arange(14.0) for name in "abcd"})
    assert compare_optimizers(summary).critical_difference == pytest.approx(1.25, abs=0.005)


def test_groups_overlap_and_exclude_significant_pairs():
    scores = np.arange(100.0, 120.0)
    noisy = scores + 0.5 + np.resize([2, -2], 20)
    comparison = compare_optimizers(make_summary(a=scores, b=noisy, c=scores + 1, d=scores + 9))
    assert comparison.find_groups() == [["a", "b"], ["b", "c"]]
    assert comparison.rank_std.tolist() == pytest.approx([0.513, 1.026, 0.513, 0], abs=0.001)
