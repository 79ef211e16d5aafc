"""The sentences that describe a run. The text summary and the report page share them."""

from collections import defaultdict
from collections.abc import Mapping

from leadtime.dataset.order_numbers import get_sample_noun
from leadtime.dataset.summary import DatasetSummary, RowCounts, TargetSummary
from leadtime.evaluation.metrics import METRIC_LABELS
from leadtime.messages import format_count, format_names
from leadtime.report.formatting import format_number, format_quantity, join_names
from leadtime.report.verdict import Verdict
from leadtime.tuning.code_version import CodeChange
from leadtime.tuning.result import RunResult

MODEL_LABEL = "this model"
BASELINE_LABELS = {
    "planned": "the plan",
    "median": "the median",
    "elastic_net": "ElasticNet",
    "random_forest": "random forest",
    "boosted_trees": "boosted trees",
    "untuned_svr": "untuned SVR",
    "adaboost": "AdaBoost",
    "neural_network": "neural network",
    "grid_svr": "grid-searched SVR",
}
_STOP_REASONS = {"early_stop": "once gains fell below the noise between folds", "time_limit": "at the time limit"}
_MAX_IMPORTANT_COLUMNS = 5
_MIN_IMPORTANCE = 0.005


def describe_accuracy(result: RunResult) -> list[str]:
    """Return sentences on the hold-out's errors, bias and coverage."""
    test, data, unit, noun = result.test, result.data, result.unit, get_sample_noun(result.data)
    hold_out = f"the latest {test.rows:,}" if data.split == "time" else f"{test.rows:,} random"
    sentences = [
        f"On {hold_out} {noun}s that the model had not seen, a prediction is typically off by "
        f"{format_quantity(test.median_error, unit)} (by {format_quantity(test.mae, unit)} on average), "
        f"where the median order takes {format_quantity(data.target.median, unit)}."
    ]
    if test.mape is not None:
        zeros = (
            f", leaving out {format_count(test.mape_left_out, noun)} of almost no time" if test.mape_left_out else ""
        )
        sentences.append(
            f"MAPE, the average error in percent, is {format_number(test.mape)} % ({test.mape_band}){zeros}."
        )
    total = f"; the `mean` predictions add up to {test.total_bias:.0%} of the actual total" if test.total_bias else ""
    sentences += [
        f"Bias: the median of prediction ÷ actual is {test.bias:.2f}{total}.",
        f"{test.p80_coverage:.0%} of those {noun}s finished within their p80 prediction, "
        f"and {test.p90_coverage:.0%} within their p90.",
    ]
    return sentences


def describe_baselines(result: RunResult, verdict: Verdict) -> list[str]:
    """Return a sentence on which baselines the model beats on the hold-out. `verdict` decides for those it tests."""
    metric = verdict.metric
    beaten: list[str] = []
    unbeaten: list[str] = []
    for name, baseline in result.baselines.items():
        model_error, baseline_error = (baseline.model or result.test).get_value(metric), baseline.get_value(metric)
        if model_error is None or baseline_error is None or (name == "planned" and result.data.plan_overwritten):
            continue
        is_beaten = verdict.skill[name].is_clear if name in verdict.skill else model_error < baseline_error
        (beaten if is_beaten else unbeaten).append(BASELINE_LABELS[name])
    clauses = [f"beats {join_names(beaten, 'and')}"] if beaten else []
    if unbeaten:
        clauses.append(f"does not clearly beat {join_names(unbeaten, 'or')} on these orders")
    return [f"By {METRIC_LABELS[metric]}, the model {', but '.join(clauses)}."] if clauses else []


def describe_importance(result: RunResult) -> list[str]:
    """Return sentences on the columns with the highest permutation importance."""
    columns = [f"{name} (+{value:,.0%})" for name, value in result.importance.items() if value >= _MIN_IMPORTANCE]
    if not columns:
        return ["No single column makes a clear difference to the error."]
    top_columns = ", ".join(columns[:_MAX_IMPORTANT_COLUMNS])
    return [
        f"Columns that matter most, by how much shuffling each raises the error: {top_columns}.",
        "Are these known at prediction time? If not, exclude them with `drop`, "
        "or set `known_from` to a table of new orders.",
    ]


def describe_search(result: RunResult) -> list[str]:
    """Return sentences on the search's length, the best parameters, the Pareto front and any approximation."""
    best, cv = result.best, result.cv
    stop_reason = f", and stopped {_STOP_REASONS[result.ended_by]}" if result.ended_by in _STOP_REASONS else ""
    sentences = [
        f"{result.settings.optimizer} tried {result.evaluations:,} candidates "
        f"in {result.generations:,} generations{stop_reason}.",
        f"Best: C = {best.C:.4g}, epsilon = {best.epsilon:.4g}, sigma = {best.sigma:.4g} "
        f"(gamma = {best.gamma:.4g}), {best.kernel} kernel; "
        f"tuning score ({METRIC_LABELS[cv.fitness]}) {cv.score:.5g}.",
    ]
    if result.on_bounds:
        sentences.append(
            f"On a bound of its range: {join_names(result.on_bounds, 'and')}. A wider range may do better."
        )
    if unconverged_count := result.statuses["step_limit"]:
        sentences.append(f"{unconverged_count:,} candidates hit the solver's step limit.")
    if not result.converged:
        sentences.append(
            "The best candidate's fit hit the solver's step limit, so its score and predictions are approximate."
        )
    if result.front:
        chosen = next(point for point in result.front if point.chosen)
        reason = "as asked" if result.settings.point else "the nearest to the best of each measure"
        sentences.append(
            f"The Pareto front has {format_count(len(result.front), 'point')}. This is point {chosen.point}, {reason}; "
            "`leadtime choose` takes another."
        )
    if len(result.members) > 1:
        weights = ", ".join(f"{member.name.replace('_', ' ')} {member.weight:.0%}" for member in result.members)
        sentences.append(f"Those are the SVR's parameters. The members' weights in the ensemble: {weights}.")
    sentences += map(describe_code_change, result.code_changes)
    return [*sentences, *result.approximations, *(result.selection.notes if result.selection else ())]


def describe_code_change(change: CodeChange) -> str:
    modules = f" (in {join_names(change.modules, 'and')})" if change.modules else ""
    return (
        f"The code changed after {format_count(change.generation_count, 'generation')}, "
        f"from {change.before or 'an earlier release'} to {change.after}{modules}. "
        "From there on, the run may differ from an uninterrupted one."
    )


def describe_dataset(rows: RowCounts, data: DatasetSummary) -> list[str]:
    """Return sentences on the split, the excluded rows and the target's distribution."""
    final = f", {rows.final:,} for the final fit alone" if rows.final else ""
    orders = f" The rows in use make {data.jobs.used:,} orders." if data.jobs.used != rows.used else ""
    return [
        f"Read {rows.read:,} rows: {rows.train:,} to train on, {rows.test:,} held out{final}, "
        f"{rows.set_aside:,} set aside.{orders}",
        *describe_exclusions(data.set_aside),
        *data.notes,
        _describe_target(data.target),
    ]


def describe_exclusions(row_counts: Mapping[str, int]) -> list[str]:
    """Return a sentence for each exclusion reason in `row_counts`."""
    return [f"Set aside {format_count(count, 'row')}: {reason}." for reason, count in row_counts.items()]


def _describe_target(target: TargetSummary) -> str:
    names = ("min", "p10", "median", "p90", "max")
    quantiles = ", ".join(f"{name} {format_number(getattr(target, name))}" for name in names)
    unit = f", in {target.unit}" if target.unit else ""
    zeros = f"; {target.zeros:,} orders take zero" if target.zeros else ""
    return f"Target: {target.name}{unit}: {quantiles}{zeros}."


def describe_columns(result: RunResult) -> list[str]:
    """Return sentences on the model's features, and on why the other columns are excluded."""
    excluded_by_reason = defaultdict(list)
    for column in result.data.columns:
        if column.reason and column.use != "feature":
            excluded_by_reason[column.reason].append(column.name)
        elif column.use == "feature" and column.name not in result.features:
            excluded_by_reason["of no help on the training rows"].append(column.name)
    return [
        f"Predicting it from {format_count(len(result.features), 'column')}: {format_names(result.features, 8)}.",
        *(f"Left out {format_names(names, 6)}: {reason}." for reason, names in excluded_by_reason.items()),
    ]
