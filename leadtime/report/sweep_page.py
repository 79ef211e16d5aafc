"""A sweep's report page: the comparison of its optimizers, then the counterparts of the papers' tables and figures."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from leadtime.config.settings import Settings
from leadtime.config.sweep_plan import to_directory_name
from leadtime.dataset.description import select_samples
from leadtime.dataset.summary import RowCounts
from leadtime.evaluation.comparison import Comparison, compare_optimizers, select_comparison_score
from leadtime.evaluation.metrics import Metrics, get_mape_band
from leadtime.messages import format_count
from leadtime.report import figures
from leadtime.report.charts import draw_bar_chart
from leadtime.report.figures import METRIC_HEADERS, get_metric_columns
from leadtime.report.findings import BASELINE_LABELS
from leadtime.report.formatting import format_setting
from leadtime.report.page import SYNTHETIC, Figure, Page, Section, Table, is_synthetic
from leadtime.report.rank_diagram import draw_critical_difference
from leadtime.storage.artifacts import Artifact, ArtifactDirectory
from leadtime.tuning.result import BaselineMetrics, CrossValidationScore, RunResult

# These limits bound the page's size and the number of files read, whatever the sweep's size.
_MAX_PLOTTED_TABLES = 8
_MAX_PLOTTED_SEEDS = 10
_SEED_COLUMNS = ["seed", "optimizer_seed"]
_FIT_METRICS = ("mse", "r2", "squared_correlation")
_DISPLAYED_SETTINGS = ("recipe", "population", "iterations", "folds", "fitness", "select", "exact", "optimizer_options")
_PAIR_HEADERS = {"difference_percent": "median gain %", "p_holm": "corrected p"}


@dataclass(frozen=True)
class _ResultExcerpt:
    """What the page needs of every run. It omits the per-column data, which is large for many wide tables."""

    table_name: str
    rows: RowCounts
    settings: Settings
    gamma: float
    cv: CrossValidationScore
    train: Metrics
    test: Metrics
    baselines: dict[str, BaselineMetrics]

    @classmethod
    def from_result(cls, result: RunResult) -> Self:
        return cls(
            table_name=result.table.name,
            rows=result.rows,
            settings=result.settings,
            gamma=result.best.gamma,
            cv=result.cv,
            train=result.train,
            test=result.test,
            baselines=result.baselines,
        )


def build_sweep_page(summary: pd.DataFrame, directory: ArtifactDirectory | None) -> Page:
    """Return a sweep's report.

    Args:
        summary: A row for each run, as in `Sweep.summary`.
        directory: The directory that holds the runs. With None, the page has only what `summary` determines.

    Raises:
        InputError: If a file of a finished run is missing or damaged.
    """
    runs = summary[summary["status"] == "done"]
    synthetic_names = set(filter(is_synthetic, summary["table"]))
    overall_sections = [
        _build_pending_section(summary),
        _build_failures_section(summary),
        _build_comparison_section(summary),
    ]
    table_sections = []
    if directory is not None and len(runs):
        excerpts = [_ResultExcerpt.from_result(_read_result(directory / name)) for name in runs["folder"]]
        runs = runs.assign(result=excerpts)
        synthetic_names |= {run.table for run in runs.itertuples() if is_synthetic(run.result.table_name)}
        overall_sections += [_build_tuning_section(runs), _build_errors_section(runs)]
        table_sections = [
            _build_table_section(name, table_runs, directory, name in synthetic_names)
            for name, table_runs in list(runs.groupby("table", sort=False))[:_MAX_PLOTTED_TABLES]
        ]
    data_label = ""
    if synthetic_names:
        data_label = f"partly {SYNTHETIC}" if len(synthetic_names) < summary["table"].nunique() else SYNTHETIC
    axes = ("table", "optimizer", *_select_seed_columns(summary))
    counts = (format_count(summary[name].nunique(), name.replace("_", " ")) for name in axes)
    return Page(
        title="Optimizers compared",
        subtitle=f"{' × '.join(counts)} · {len(runs):,} of {len(summary):,} runs finished",
        sections=[
            *(replace(section, data_label=data_label) for section in overall_sections if section),
            *table_sections,
            replace(_build_runs_section(summary, runs), data_label=data_label),
        ],
        synthetic_table_names=sorted(synthetic_names),
        has_latex=True,
    )


def _read_result(run_directory: ArtifactDirectory) -> RunResult:
    return run_directory.read_record(Artifact.RESULT, RunResult)


def _select_seed_columns(runs: pd.DataFrame) -> list[str]:
    """Omit `optimizer_seed` where it only repeats `seed`."""
    return ["seed"] if (runs["seed"] == runs["optimizer_seed"]).all() else _SEED_COLUMNS


def _build_pending_section(summary: pd.DataFrame) -> Section | None:
    if not (pending_count := int((summary["status"] == "pending").sum())):
        return None
    sentences = [
        f"{pending_count:,} of {len(summary):,} runs have no result yet, so two means may cover different seeds. "
        "Ranks and tests use only the seeds on which every optimizer has finished.",
        "`leadtime report` renews this page. If the sweep was interrupted, `leadtime resume` finishes it.",
    ]
    return Section("This sweep is not finished", sentences)


def _build_failures_section(summary: pd.DataFrame) -> Section | None:
    failed_runs = summary.loc[
        summary["status"] == "failed", ["table", "optimizer", *_select_seed_columns(summary), "error"]
    ]
    if failed_runs.empty:
        return None
    sentence = "These runs are left out of every figure below. `leadtime resume` tries them again."
    return Section("Failed runs", [sentence], tables=[Table("failed", "What went wrong", failed_runs)])


def _build_comparison_section(summary: pd.DataFrame) -> Section:
    score_column = select_comparison_score(summary)
    tuning, hold_out = compare_optimizers(summary, score_column), compare_optimizers(summary, "mae")
    sentences = [tuning.verdict]
    if hold_out.verdict != tuning.verdict:
        sentences = [f"By tuning score: {tuning.verdict}", f"By MAE on held-out orders: {hold_out.verdict}"]
    sentences.append(
        "Each run's best candidate was scored again without warm starts, on every fold."
        if score_column == "cold_score"
        else "These scores are the searches' own, which can be off by more than optimizers differ: set `exact=True`."
    )
    ranks = dict(zip(tuning.ranks["optimizer"], tuning.ranks["mean_rank"], strict=True))
    caption = f"over {format_count(tuning.blocks, 'block')}; 1 is best"
    rank_frame = tuning.ranks.rename(columns={"mean_rank": "mean rank"})
    rank_stds = tuning.rank_std.to_frame("mean rank")
    tables = [
        Table("spread", "Tuning score over seeds", tuning.spread, significant_digits=5),
        Table(
            "ranks", "Ranks, mean ± standard deviation over blocks", rank_frame, 3, stds=rank_stds, is_collapsed=True
        ),
        _build_pairs_table("pairs", "tuning score", tuning),
        _build_pairs_table("pairs-held-out", "held-out MAE", hold_out),
    ]
    charts = []
    if len(ranks) > 1:
        charts = [
            draw_bar_chart("ranks", "Mean rank by tuning score", ranks, caption),
            draw_critical_difference(tuning),
        ]
    return Section("Do the optimizers differ?", sentences, charts, [table for table in tables if len(table.frame)])


def _build_pairs_table(name: str, measure_label: str, comparison: Comparison) -> Table:
    title = f"Paired Wilcoxon tests on {measure_label}, with Holm's correction"
    return Table(name, title, comparison.pairs.rename(columns=_PAIR_HEADERS), significant_digits=3, is_collapsed=True)


def _build_tuning_section(runs: pd.DataFrame) -> Section:
    fold_scores = pd.DataFrame(
        _identify_model(run, baseline)
        | {"fitness": METRIC_HEADERS[run.result.cv.fitness]}
        | {f"fold {number}": score for number, score in enumerate(scores, 1)}
        | {"mean": scores.mean()}
        for run in runs.itertuples()
        for baseline, scores in _collect_fold_scores(run.result).items()
    )
    fold_scores = _drop_repeated_baselines(fold_scores).drop(columns=[*_SEED_COLUMNS, "is_baseline"])
    first_runs = runs.drop_duplicates(["table", "optimizer"])
    parameters = first_runs[["table", "optimizer", *_select_seed_columns(runs), "C", "epsilon", "sigma"]].assign(
        gamma=[result.gamma for result in first_runs["result"]]
    )
    return Section(
        "Tuning",
        ["On one table and seed, every optimizer has the same split and folds. These are the search's own scores."],
        tables=[
            _build_mean_table("folds", "Score on each fold", fold_scores, ["table", "model", "fitness"], 5),
            Table("parameters", "Best parameters, on the first seed", parameters),
        ],
    )


def _collect_fold_scores(result: _ResultExcerpt) -> dict[str | None, np.ndarray]:
    """Return the scores (folds,) of each cross-validated baseline, and under None the run's own. NaN is undefined."""
    scores = [*((name, baseline.folds) for name, baseline in result.baselines.items()), (None, result.cv.folds)]
    return {name: np.array(folds, float) for name, folds in scores if folds is not None}


def _build_errors_section(runs: pd.DataFrame) -> Section:
    errors, keys, mape = _collect_errors(runs), ["table", "model"], METRIC_HEADERS["mape"]
    test_columns = [*keys, mape, "MAE", "RMSE", "log error", "bias"]
    test_table = _build_mean_table("test-errors", "Test errors", errors[test_columns], keys)
    test_table.frame.insert(3, "band", test_table.frame[mape].map(get_mape_band))
    # A model's seed that lacks a table is dropped, since its average would not be comparable.
    by_table = errors.pivot_table(mape, ["model", *_SEED_COLUMNS], "table", sort=False).dropna()
    averages = by_table.mean(axis=1).rename(mape).reset_index()[["model", mape]]
    fit_headers = [f"{role} {METRIC_HEADERS[metric]}" for role in ("train", "test") for metric in _FIT_METRICS]
    fit = errors[[*keys, *fit_headers]].rename(columns=_abbreviate_header)
    return Section(
        "Errors on held-out orders",
        ["The SVR that each optimizer tuned, beside the other models."],
        tables=[
            test_table,
            _build_mean_table("average-mape", "MAPE averaged over the tables", averages, ["model"]),
            _build_mean_table("fit", "MSE and both kinds of R² on training and test orders", fit, keys),
        ],
    )


def _abbreviate_header(header: str) -> str:
    return header.replace("squared correlation", "corr.²")


def _build_mean_table(name: str, title: str, values: pd.DataFrame, keys: list[str], digits: int = 4) -> Table:
    """Return a row for each group of `keys`, with the mean and standard deviation of every other column."""
    groups = values.groupby(keys, sort=False)
    means, stds = groups.mean().reset_index(), groups.std().reset_index(drop=True)
    return Table(name, f"{title}, mean ± standard deviation over seeds", means, digits, stds=stds)


def _identify_model(run: Any, baseline: str | None) -> dict[str, Any]:
    """Return the keys of a row about `run`, or about its `baseline`, which does not depend on the optimizer's seed."""
    return {
        "table": run.table,
        "model": run.optimizer if baseline is None else BASELINE_LABELS[baseline],
        "is_baseline": baseline is not None,
        "seed": run.seed,
        "optimizer_seed": run.optimizer_seed if baseline is None else run.seed,
    }


def _drop_repeated_baselines(rows: pd.DataFrame) -> pd.DataFrame:
    """Runs with the same seed share their baselines, which count once."""
    return rows.drop_duplicates(["table", "model", *_SEED_COLUMNS])


def _collect_errors(runs: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each table, model and seed, with each table's baselines after its optimizers."""
    errors = _drop_repeated_baselines(pd.DataFrame(_generate_error_rows(runs)))
    return errors.iloc[np.lexsort([errors["is_baseline"], pd.factorize(errors["table"])[0]])]


def _generate_error_rows(runs: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for run in runs.itertuples():
        result: _ResultExcerpt = run.result
        models: list[tuple[str | None, Metrics | None, Metrics]] = [(None, result.train, result.test)]
        models += [(name, each.train, each) for name, each in result.baselines.items()]
        for baseline, train, test in models:
            row = _identify_model(run, baseline)
            for role, metrics in (("train", train), ("test", test)):
                columns = get_metric_columns(metrics, _FIT_METRICS)
                row |= {f"{role} {header}": value for header, value in columns.items()}
            yield row | get_metric_columns(test, METRIC_HEADERS)


def _build_table_section(
    table_name: str, runs: pd.DataFrame, directory: ArtifactDirectory, is_synthetic_table: bool
) -> Section:
    # The seeds with the most optimizers, so that the curves of an unfinished sweep cover the same splits.
    blocks = [block for _, block in runs.groupby(_SEED_COLUMNS, sort=False)]
    max_run_count = max(map(len, blocks))
    blocks = [block for block in blocks if len(block) == max_run_count][:_MAX_PLOTTED_SEEDS]
    first_seed_runs = blocks[0]
    best_run = first_seed_runs.iloc[first_seed_runs["cv_score"].argmin()]
    run_directory = directory / best_run["folder"]
    result, rows = _read_result(run_directory), run_directory.read_frame(Artifact.ROWS)
    selection = figures.build_selection_section(result) or Section("")
    charts = [
        _draw_mean_convergence(pd.concat(blocks), directory, result.cv.fitness),
        _draw_mape(runs),
        *_draw_predictions(best_run["optimizer"], result, rows),
    ]
    if result.front:
        fronts = {
            run.optimizer: _read_result(directory / run.folder).front or [] for run in first_seed_runs.itertuples()
        }
        charts.append(figures.draw_fronts(fronts, result.settings.fitness))
    sentence = (
        f"Convergence is the mean over {format_count(len(blocks), 'seed')}, with a band of one standard deviation, "
        "cut at the best and the worst seed. Predictions and selection are those of "
        f"seed {best_run['seed']}, where {best_run['optimizer']} had the best tuning score."
    )
    prefix = to_directory_name(table_name)
    return Section(
        f"{table_name} ({SYNTHETIC})" if is_synthetic_table and not is_synthetic(table_name) else table_name,
        [sentence, *selection.sentences, *(result.selection.notes if result.selection else ())],
        [replace(chart, name=f"{prefix}.{chart.name}") for chart in (*charts, *selection.figures)],
        [replace(table, name=f"{prefix}.{table.name}") for table in selection.tables],
        SYNTHETIC if is_synthetic_table else "",
    )


def _draw_mean_convergence(runs: pd.DataFrame, directory: ArtifactDirectory, fitness: str) -> Figure:
    means, bands = {}, {}
    for optimizer, run_names in runs.groupby("optimizer", sort=False)["folder"]:
        curves = [figures.compute_best_scores((directory / name).read_frame(Artifact.HISTORY)) for name in run_names]
        # A run that stopped early keeps its last score.
        scores = pd.concat(curves, axis=1).ffill()
        means[optimizer] = mean = scores.mean(axis=1, skipna=False)
        if len(curves) > 1:
            std = scores.std(axis=1)
            bands[optimizer] = (mean - std).clip(lower=scores.min(axis=1)), (mean + std).clip(upper=scores.max(axis=1))
    return figures.draw_convergence(means, fitness, bands)


def _draw_mape(runs: pd.DataFrame) -> Figure:
    errors = _collect_errors(runs)
    values = errors.groupby("model", sort=False)[METRIC_HEADERS["mape"]].mean().to_dict()
    baseline_labels = set(errors.loc[errors["is_baseline"], "model"])
    return draw_bar_chart("mape", "MAPE on held-out orders", values, "%, mean over seeds", baseline_labels)


def _draw_predictions(optimizer: str, result: RunResult, rows: pd.DataFrame) -> Iterator[Figure]:
    train_samples, test_samples = select_samples(rows, "train"), select_samples(rows, "test")
    yield figures.draw_prediction_sequence("training-jobs", f"Training orders: {optimizer}", train_samples, result)
    yield figures.draw_prediction_sequence("held-out-jobs", f"Held-out orders: {optimizer}", test_samples, result)
    yield figures.draw_prediction_scatter(test_samples, result)
    for name in ("untuned_svr", "neural_network"):  # the baselines whose predictions the papers plot
        if name in test_samples:
            title = f"Held-out orders: {BASELINE_LABELS[name]}"
            yield figures.draw_prediction_sequence(name, title, test_samples, result, column=name)


def _build_runs_section(summary: pd.DataFrame, runs: pd.DataFrame) -> Section:
    keys = ["table", "optimizer", *_select_seed_columns(summary)]
    columns = [*keys, "status", "cv_score", "cold_score", "mape", "C", "epsilon", "sigma"]
    frame = summary[columns].rename(columns={"cv_score": "tuning score", "cold_score": "from cold", **METRIC_HEADERS})
    if "result" not in runs:
        return Section("Runs", tables=[Table("runs", "Every run", frame, is_collapsed=True)])
    frame.insert(0, "report", runs["folder"])
    tables = pd.DataFrame(
        _format_table_row(run.table, run.result) for run in runs.drop_duplicates("table").itertuples()
    )
    optimizers = pd.DataFrame(
        {
            "table": run.table,
            "name": run.optimizer,
            "optimizer": run.result.settings.optimizer,
            "options": format_setting(run.result.settings.get_optimizer_options()),
        }
        for run in runs.drop_duplicates(["table", "optimizer"]).itertuples()
    )
    limit_note = f"Only the first {_MAX_PLOTTED_TABLES} tables are drawn above. Each run's own report has its figures."
    return Section(
        "Runs",
        [limit_note] if len(tables) > _MAX_PLOTTED_TABLES else [],
        tables=[
            Table("tables", "Tables and settings", tables),
            Table("optimizers", "Optimizers and their options", optimizers, is_collapsed=True),
            Table("runs", "Every run", frame, significant_digits=5, is_collapsed=True, link_column="report"),
        ],
    )


def _format_table_row(table_name: str, result: _ResultExcerpt) -> dict[str, str | int]:
    settings = result.settings.model_dump(mode="json")
    return {
        "table": table_name,
        "train rows": result.rows.train,
        "test rows": result.rows.test,
        "set aside": result.rows.set_aside,
        **{name: format_setting(settings[name]) for name in _DISPLAYED_SETTINGS},
    }
