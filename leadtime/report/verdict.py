"""Whether a run's model should be used, and why, from its hold-out."""

from collections.abc import Iterator
from enum import StrEnum

import numpy as np
import pandas as pd

from leadtime.dataset.description import select_samples
from leadtime.dataset.order_numbers import get_sample_noun
from leadtime.dataset.summary import Record
from leadtime.dataset.zeros import estimate_offset, find_negligible_durations
from leadtime.evaluation.metrics import MAPE_BANDS, METRIC_LABELS, compute_sample_losses, get_builtin_metric
from leadtime.evaluation.sampling_error import compute_design_effect, compute_standard_error, get_group_codes
from leadtime.messages import format_count
from leadtime.model.outputs import DEFAULT_QUANTILES
from leadtime.report.formatting import format_number
from leadtime.tuning.result import RunResult

_Z = 1.645  # of a one-sided 95 % bound
_MIN_SKILL = 0.03
_MIN_TEST_SAMPLES = 50
# By how much coverage may differ from its level, beyond sampling error. A larger shortfall is disqualifying.
_COVERAGE_TOLERANCE, _MAX_COVERAGE_SHORTFALL = 0.05, 0.2
_MAX_LOG_ERROR = np.log(1.6)


class Advice(StrEnum):
    """From the most severe to the least."""

    DO_NOT_USE = "Do not use it"
    USE_WITH_CARE = "Use it with care"
    USE = "Use it"


class Skill(Record):
    """1 - the model's error ÷ a baseline's, and whether the difference exceeds sampling error and `_MIN_SKILL`."""

    value: float
    is_clear: bool
    is_clearly_negative: bool


class Verdict(Record):
    advice: Advice
    reasons: list[str]  # the most severe first
    metric: str  # of `skill`
    skill: dict[str, Skill]  # over "median" and, if there is a fair one, "planned"


type _Finding = tuple[Advice, str]


def judge_run(result: RunResult, rows: pd.DataFrame) -> Verdict:
    """Return the verdict, which is the most severe advice of its checks. `rows` is `Run.rows`, of any format."""
    samples = select_samples(rows, "test")
    fitness = get_builtin_metric(result.cv.fitness)
    metric = fitness if result.test.get_value(fitness) is not None else "mae"
    median = select_samples(rows, "train")["actual"].median()
    skill = {"median": _compute_skill(samples.assign(baseline=median), metric, result.offset)}
    findings = [_judge_median_skill(skill["median"], metric)]
    has_plan = samples["planned"] + result.offset > 0
    if has_plan.any() and not result.data.plan_overwritten:
        skill["planned"] = _compute_skill(samples.assign(baseline=samples["planned"])[has_plan], metric, result.offset)
        findings.append(_judge_plan_skill(skill["planned"], metric))
    findings += [*_judge_error(result), _judge_coverage(samples), _judge_size(samples, get_sample_noun(result.data))]
    findings.sort(key=lambda finding: list(Advice).index(finding[0]))
    advice = findings[0][0]
    reasons = [reason for level, reason in findings if advice != Advice.DO_NOT_USE or level != Advice.USE]
    return Verdict(advice=advice, reasons=reasons, metric=metric, skill=skill)


def _compute_skill(samples: pd.DataFrame, metric: str, offset: float) -> Skill:
    """Compare the columns `predicted` and `baseline` sample by sample, as `compute_metrics` scores them."""
    offset = offset or estimate_offset(samples["actual"].to_numpy())
    if metric == "mape" and not (is_negligible := find_negligible_durations(samples["actual"].to_numpy())).all():
        samples = samples[~is_negligible]
    predictions = samples[["predicted", "baseline"]].to_numpy(float).T
    model, baseline = compute_sample_losses(metric, samples["actual"].to_numpy(), predictions, offset) + 1e-12
    ratio = model.mean() / baseline.mean()
    # The delta method, for the logarithm of the ratio.
    margin = _Z * compute_standard_error(model / model.mean() - baseline / baseline.mean(), get_group_codes(samples))
    value = 1 - (np.sqrt(ratio) if metric == "rmse" else ratio)
    is_significant = bool(abs(np.log(ratio)) > margin and abs(value) >= _MIN_SKILL)
    return Skill(value=value, is_clear=is_significant and value > 0, is_clearly_negative=is_significant and value < 0)


def _describe_skill(skill: Skill, metric: str, baseline: str) -> str:
    direction = "below" if skill.value >= 0 else "above"
    return f"its {METRIC_LABELS[metric]} is {abs(skill.value):,.0%} {direction} {baseline}"


def _judge_median_skill(skill: Skill, metric: str) -> _Finding:
    comparison = _describe_skill(skill, metric, "that of predicting the median for every order")
    if skill.is_clear:
        return Advice.USE, f"It is better than a constant: {comparison}."
    if skill.value >= _MIN_SKILL:
        return Advice.DO_NOT_USE, f"It may be no better than a constant: {comparison}, which chance could explain."
    return Advice.DO_NOT_USE, f"It is no better than a constant: {comparison}. Add columns that affect the time."


def _judge_plan_skill(skill: Skill, metric: str) -> _Finding:
    comparison = _describe_skill(skill, metric, "the plan's")
    if skill.is_clear:
        return Advice.USE, f"It is better than your plan: {comparison}."
    if skill.is_clearly_negative:
        return Advice.DO_NOT_USE, f"Your plan is better than the model: {comparison}."
    return Advice.USE_WITH_CARE, f"It is about as good as your plan: {comparison}, which is no clear difference."


def _judge_error(result: RunResult) -> Iterator[_Finding]:
    test = result.test
    if test.mape_band == MAPE_BANDS[-1][1]:
        size = f"MAPE is {format_number(test.mape)} %"
    elif test.log_error is not None and test.log_error > _MAX_LOG_ERROR:
        size = f"they are off by a factor of {np.exp(test.log_error):.1f} on average"
    else:
        return
    yield Advice.USE_WITH_CARE, f"Single predictions are rough: {size}. Promise p80 or p90, not the prediction."


def _judge_coverage(samples: pd.DataFrame) -> _Finding:
    groups, shortfalls, excesses, coverages = get_group_codes(samples), [], [], []
    for name, level in DEFAULT_QUANTILES.items():
        is_covered = (samples["actual"] <= samples[name]).to_numpy(float)
        margin = _Z * np.sqrt(level * (1 - level) * compute_design_effect(is_covered, groups) / len(samples))
        shortfalls.append(level - is_covered.mean() - margin)
        excesses.append(is_covered.mean() - level - margin)
        coverages.append(is_covered.mean())
    coverage = "{:.0%} of orders finished within their p80, and {:.0%} within their p90".format(*coverages)
    if max(shortfalls) > _COVERAGE_TOLERANCE:
        advice = Advice.DO_NOT_USE if max(shortfalls) > _MAX_COVERAGE_SHORTFALL else Advice.USE_WITH_CARE
        return advice, f"Its promises are too short: {coverage}."
    if max(excesses) > _COVERAGE_TOLERANCE:
        return Advice.USE_WITH_CARE, f"Its promises are longer than they need be: {coverage}."
    return Advice.USE, f"Its promises hold, within sampling error: {coverage}."


def _judge_size(samples: pd.DataFrame, noun: str) -> _Finding:
    residuals = (samples["actual"] - samples["predicted"]).rank().to_numpy()
    effective_size = len(samples) / compute_design_effect(residuals, get_group_codes(samples))
    size = f"The test had {format_count(len(samples), noun)}"
    if noun == "row" and "group" in samples:
        size += f" of {format_count(samples['group'].nunique(), 'order')}"
    if effective_size >= _MIN_TEST_SAMPLES:
        return Advice.USE, f"{size} that the model had not seen."
    groups = f", worth {effective_size:.0f} independent ones" if len(samples) >= _MIN_TEST_SAMPLES else ""
    return Advice.USE_WITH_CARE, f"{size}{groups}. With so few, these figures are rough."
