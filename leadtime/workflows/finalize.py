"""Builds a run's records, `result.json` and `rows.parquet`, from a tuned model."""

import platform
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pandas as pd

from leadtime import __version__
from leadtime.backends.protocol import Backend
from leadtime.config.settings import Settings
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.description import find_used_samples, get_row_roles, summarize_dataset
from leadtime.dataset.splits import Split
from leadtime.evaluation.metrics import Metrics, compute_distribution_metrics, compute_metrics, to_optional
from leadtime.evaluation.recognition import describe_rows
from leadtime.model.outputs import DEFAULT_QUANTILES
from leadtime.model.past_orders import PastOrders
from leadtime.svr.kernels import KERNELS
from leadtime.tuning.code_version import get_code_version
from leadtime.tuning.fit import FittedModel, TunedModel
from leadtime.tuning.holdout import Holdout
from leadtime.tuning.result import (
    BackendSummary,
    BaselineMetrics,
    BestParameters,
    CrossValidationScore,
    FrontPoint,
    RunResult,
    SearchResult,
    TableSource,
)
from leadtime.workflows.results import Run

_ROW_COLUMNS = ["role", "reason", "fold", "actual", "predicted", "mean", *DEFAULT_QUANTILES, "planned", "job", "row"]


def summarize_search(model: TunedModel, settings: Settings) -> SearchResult:
    history, preprocessing = model.history, model.preprocessing
    best = history.records[model.best_index]
    parameters = preprocessing.space.to_dict(best["parameters"])
    return SearchResult(
        best=BestParameters(
            **parameters,
            kernel=preprocessing.kernel,
            gamma=KERNELS[preprocessing.kernel].compute_gamma(parameters["sigma"]),
        ),
        cv=CrossValidationScore(
            fitness=settings.fitness[0],
            score=best["scores"][0],
            folds=[to_optional(score) for score in best["fold_scores"][0]],
            cold_score=model.cold_score,
        ),
        evaluations=len(history.records),
        generations=history.generation_count,
        statuses=history.count_statuses(),
        front=_list_front(model, settings.fitness) if len(settings.fitness) > 1 else None,
        space=preprocessing.space,
        on_bounds=preprocessing.space.find_on_bounds(best["parameters"]),
        selection=preprocessing.selection,
        ended_by=model.stop_reason,
    )


def finalize_run(
    model: FittedModel,
    search: SearchResult,
    history: pd.DataFrame,
    dataset: Dataset,
    split: Split,
    settings: Settings,
    backend: Backend,
    source: TableSource,
    seconds: float,
) -> Run:
    holdout = model.holdout
    assert holdout is not None
    row_counts, data = summarize_dataset(dataset, split)
    target, offset = dataset.target, dataset.offset
    result = RunResult(
        **{name: getattr(search, name) for name in SearchResult.model_fields},
        members=tuple(model.members),
        target=dataset.schema.target_name,
        unit=dataset.schema.unit,
        rows=row_counts,
        features=model.features,
        test=compute_distribution_metrics(
            target[split.test], {name: values[split.test] for name, values in holdout.outputs.items()}, offset
        ),
        train=compute_metrics(target[split.train], holdout.outputs["prediction"][split.train], offset),
        constant=compute_metrics(target[split.test], np.full(len(split.test), np.median(target[split.train])), offset),
        baselines=_score_baselines(dataset, split, holdout),
        converged=model.converged,
        support_vectors=model.support_vector_count,
        approximations=model.approximations,
        importance=holdout.importance,
        offset=offset,
        data=data,
        settings=settings,
        ran_on=BackendSummary(backend=backend.name, workers=backend.worker_count),
        versions=_get_versions(),
        table=source,
        seconds=seconds,
    )
    rows = _build_rows(dataset, split, holdout).join(describe_rows(dataset, model.features))
    past_orders = PastOrders.from_dataset(dataset, model.ensemble)
    return Run(result, history, rows, replace(model, source_path=source.path), past_orders=past_orders)


def _list_front(model: TunedModel, fitness: tuple[str, ...]) -> list[FrontPoint]:
    records = model.history.records
    return [
        FrontPoint(
            point=point,
            chosen=index == model.best_index,
            **model.preprocessing.space.to_dict(records["parameters"][index]),
            **dict(zip(fitness, records["scores"][index].tolist(), strict=True)),
        )
        for point, index in enumerate(model.history.find_front().tolist(), 1)
    ]


def _score_baselines(dataset: Dataset, split: Split, holdout: Holdout) -> dict[str, BaselineMetrics]:
    def score_samples(samples: np.ndarray, predicted: np.ndarray) -> Metrics:
        return compute_metrics(dataset.target[samples], predicted, dataset.offset)

    baselines = {
        name: BaselineMetrics(
            **score_samples(split.test, baseline.test).model_dump(),
            train=score_samples(baseline.train_indices, baseline.train),
            folds=baseline.fold_scores,
        )
        for name, baseline in holdout.baselines.items()
    }
    if dataset.planned is not None and len(samples := split.test[dataset.planned[split.test] + dataset.offset > 0]):
        baselines["planned"] = BaselineMetrics(
            **score_samples(samples, dataset.planned[samples]).model_dump(),
            model=score_samples(samples, holdout.outputs["prediction"][samples]),
        )
    return baselines


def _build_rows(dataset: Dataset, split: Split, holdout: Holdout) -> pd.DataFrame:
    """Return one row for each table row, with the predictions of the model that never saw the hold-out."""
    provenance = dataset.provenance
    assert provenance is not None
    fold, is_used = np.full(len(dataset), np.nan), find_used_samples(dataset)
    for number, (_, validation) in enumerate(split.folds):
        fold[split.train[validation]] = number
    samples = pd.DataFrame(holdout.outputs).rename(columns={"prediction": "predicted"})
    samples = samples.assign(
        fold=pd.array(fold, "Int64"),
        actual=dataset.target,
        job=pd.array(np.cumsum(is_used) - 1, "Int64"),
        planned=np.nan if dataset.planned is None else dataset.planned,
        **{name: pd.Series(baseline.test, split.test) for name, baseline in holdout.baselines.items()},
    )
    rows = samples[is_used].reindex(provenance.sample_of_row).reset_index(drop=True)
    rows = rows.assign(
        role=get_row_roles(dataset, split), reason=provenance.exclusion_reasons, row=provenance.line_numbers
    )
    return rows[[*_ROW_COLUMNS, *holdout.baselines]]


def _get_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "numba", "pandas", "scikit-learn", "ray")}
    return {"leadtime": __version__, "code": str(get_code_version()), "python": platform.python_version(), **libraries}
