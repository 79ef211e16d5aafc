"""`fit_model`: the one function that turns a dataset into a model. Runs, sweeps and `SwarmSVR` all call it."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leadtime.backends.protocol import Backend
from leadtime.config.settings import SearchSettings
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.splits import Split
from leadtime.errors import InputError
from leadtime.model.domain import TrainingDomain
from leadtime.model.model import Model
from leadtime.search.history import History
from leadtime.search.loop import Search, create_optimizer
from leadtime.search.objective import Status
from leadtime.tuning.ensemble.fit import fit_ensemble
from leadtime.tuning.ensemble.members import BOOSTERS
from leadtime.tuning.ensemble.objective import finish_booster_search, start_booster_search
from leadtime.tuning.estimate import estimate_finalization_seconds
from leadtime.tuning.final_fit import StoredCombination
from leadtime.tuning.holdout import Holdout, evaluate_holdout
from leadtime.tuning.monitor import RunMonitor
from leadtime.tuning.preparation import Preparation
from leadtime.tuning.preprocessing import Preprocessing
from leadtime.tuning.result import MemberSummary
from leadtime.tuning.single_svr import fit_single_svr, predict_folds
from leadtime.tuning.svr_fit import SvrMember, SvrSpec
from leadtime.tuning.svr_objective import SvrObjective


@dataclass(frozen=True, repr=False)
class FittedModel(Model):
    """A model, with the record of its fits."""

    preprocessing: Preprocessing
    members: list[MemberSummary]
    converged: bool
    support_vector_count: int
    approximations: list[str]
    holdout: Holdout | None  # None if `split.test` is empty


@dataclass(frozen=True, repr=False)
class TunedModel(FittedModel):
    """A model, with the record of the SVR's search too."""

    history: History
    best_index: int
    stop_reason: str
    cold_score: float | None


def fit_model(
    dataset: Dataset,
    split: Split,
    settings: SearchSettings,
    backend: Backend,
    *,
    monitor: RunMonitor | None = None,
    prepare: Callable[[Preprocessing | None], Preparation] | None = None,
) -> TunedModel:
    """Search for every member's parameters on the folds of `split.train`, then fit and calibrate the model.

    Nothing is learned from `split.test`, except by the final refit under `settings.refit`.

    Args:
        monitor: Reports progress, and saves and restores checkpoints.
        prepare: Replaces `Preparation`, so that several searches share one. It receives the stored
            preprocessing, if there is one.

    Raises:
        InputError: If no column varies, or `settings.point` is not on the Pareto front.
        LeadtimeError: If no candidate can be scored, or the backend fails.
    """
    monitor = monitor or RunMonitor(settings)
    monitor.report_progress()
    prepare = prepare or partial(Preparation, dataset, split, settings, backend)
    preparation = prepare(monitor.checkpoint.preprocessing)
    preprocessing, evaluator, scheduler = preparation.preprocessing, preparation.get_evaluator(), preparation.scheduler
    monitor.checkpoint.save_preprocessing(preprocessing)

    objective = SvrObjective(evaluator, settings.population)
    with ExitStack() as stack:
        names = list(BOOSTERS) if settings.ensemble else []
        # Opened together, so that their actors start in parallel.
        population, *others = (stack.enter_context(backend.open_population()) for _ in range(1 + len(names)))
        booster_searches = {
            name: start_booster_search(name, scheduler, other, settings)
            for name, other in zip(names, others, strict=True)
        }
        search = Search(
            preprocessing.space,
            objective,
            create_optimizer(settings, preprocessing.space.dimension_count),
            population,
            prune=not settings.exact,
            early_stop=settings.early_stop,
            state=monitor.checkpoint.search_state,
        )
        effort = settings.effort if settings.ensemble else 0
        stop_reason = monitor.run_search(search, partial(estimate_finalization_seconds, len(dataset), effort=effort))
        monitor.report_progress(stage="finishing", seconds_left=None)
        capacities = {name: finish_booster_search(each) for name, each in booster_searches.items()}

    best_index = _select_point(search.history, settings.point)
    spec = SvrSpec(preprocessing, np.array(search.history.records["parameters"][best_index]), settings)
    # Pruning and a loose tolerance move a score by more than optimizers differ, so comparisons need a cold score.
    predictions, cold_score = None if settings.exact else objective.cache.find_predictions(spec.parameters), None
    if predictions is None:
        search_split = preparation.search_split
        predictions = predict_folds(search_split.train, search_split.folds, spec, preparation, backend)
        cold_score = evaluator.problem.cv.compute_score(predictions)
    fitted = fit_parameters(dataset, split, spec, capacities, preparation, backend, predictions=predictions)
    if search.history.records["status"][best_index] == Status.STEP_LIMIT:
        fitted = replace(fitted, converged=False)
    return TunedModel(
        **vars(fitted), history=search.history, best_index=best_index, stop_reason=stop_reason, cold_score=cold_score
    )


def fit_parameters(
    dataset: Dataset,
    split: Split,
    spec: SvrSpec,
    capacities: Mapping[str, float],
    preparation: Preparation,
    backend: Backend,
    *,
    predictions: np.ndarray | None = None,
    stored: StoredCombination | None = None,
) -> FittedModel:
    """Fit, calibrate and test a model whose parameters are known.

    Args:
        capacities: Each booster's parameter.
        predictions: The SVR's out-of-fold predictions on `preparation.search_split`, if they are at hand.
        stored: An earlier run's weights and calibration, which spare the fits on the inner folds.
    """
    settings, approximations = spec.settings, []
    if settings.learns_from_open_orders:
        final = fit_ensemble(preparation.scheduler, spec, capacities, stored)
    else:
        final = fit_single_svr(dataset, split, spec, preparation, backend, predictions)
    holdout = None
    if len(split.test):
        holdout = evaluate_holdout(final.holdout_ensemble, len(dataset), settings.fitness[0], preparation, backend)
    if (search_count := len(preparation.search_split.train)) < len(split.train):
        approximations.append(
            f"The search scored its candidates on a sample of {search_count:,} of the "
            f"{len(split.train):,} training orders."
        )
    svr = final.ensemble.members[0]
    assert isinstance(svr, SvrMember)
    return FittedModel(
        schema=dataset.schema,
        domain=TrainingDomain.from_dataset(dataset, final.samples, final.ensemble.columns),
        as_of=dataset.as_of,
        calibration_count=final.calibration_count,
        stale_fraction=final.stale_fraction,
        ensemble=final.ensemble,
        preprocessing=spec.preprocessing,
        members=final.members,
        converged=svr.converged,
        support_vector_count=len(svr.regressor.vectors),
        approximations=[*approximations, *filter(None, [svr.approximation]), *final.approximations],
        holdout=holdout,
    )


def check_point(point: int, front_size: int) -> None:
    """Raise `InputError` unless `point` numbers a point of a Pareto front of this size."""
    if not 1 <= point <= front_size:
        raise InputError(f"There is no point {point}: the front has points 1 to {front_size}.")


def _select_point(history: History, point: int | None) -> int:
    if point is None:
        return history.select_best_index()
    indices = history.find_front()
    check_point(point, len(indices))
    return int(indices[point - 1])
