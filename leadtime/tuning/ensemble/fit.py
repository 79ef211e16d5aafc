"""Fits the members with their selected parameters, and combines them."""

from collections.abc import Mapping, Sequence

import numpy as np

from leadtime.backends.protocol import Handle
from leadtime.model.ensemble import Combination, Ensemble
from leadtime.tuning.ensemble.members import FORWARD_PRIOR, LINEAR, RANDOM_PRIOR, SVR, MemberFit, get_trend
from leadtime.tuning.ensemble.scheduler import MemberScheduler
from leadtime.tuning.ensemble.training_set import TrainingSet, get_subset_size
from leadtime.tuning.ensemble.weights import fit_combination
from leadtime.tuning.final_fit import FinalFit, StoredCombination
from leadtime.tuning.result import MemberSummary
from leadtime.tuning.svr_fit import SvrSpec

_TREND = "trend"


def fit_ensemble(
    scheduler: MemberScheduler, spec: SvrSpec, capacities: Mapping[str, float], stored: StoredCombination | None = None
) -> FinalFit:
    """Fit one ensemble that knows nothing of the hold-out and, under `refit`, another on all samples.

    Args:
        capacities: Each booster's selected capacity. Empty for the SVR alone.
        stored: An earlier run's combination. It replaces the inner folds.
    """
    settings, holdout, final = spec.settings, scheduler.HOLDOUT, scheduler.FINAL
    inner = list(scheduler.inner_folds) if stored is None else []
    folds = [final, holdout, *inner] if settings.refit else [holdout, *inner]
    for fold in folds:  # First, so that no worker waits for one.
        scheduler.submit_training_set(fold)

    def submit_members(fold: int) -> dict[str, list[Handle]]:
        tasks = {SVR: scheduler.submit_svr(spec, fold)}
        tasks |= {name: scheduler.submit_booster(name, capacity, fold) for name, capacity in capacities.items()}
        if capacities:
            tasks[LINEAR] = [scheduler.submit_member(TrainingSet.fit_linear_member, fold, settings.seed)]
        return tasks | {_TREND: [scheduler.submit_member(get_trend, fold)]}

    tasks = {fold: submit_members(fold) for fold in folds}
    fits = {fold: {name: scheduler.gather_fit(handles) for name, handles in tasks[fold].items()} for fold in folds}
    names = [name for name in fits[holdout] if name != _TREND]
    default_prior = FORWARD_PRIOR if scheduler.is_forward else RANDOM_PRIOR
    prior = np.array([(default_prior if stored is None else stored.weights)[name] for name in names])

    def combine_folds(folds: Sequence[int]) -> tuple[Combination, list[float]]:
        *predictions, trend = (
            np.concatenate([fits[fold][name].predictions for fold in folds]) for name in fits[holdout]
        )
        validation = scheduler.create_validation(folds)
        return fit_combination(
            predictions, trend, validation, prior / prior.sum(), scheduler.transform, scheduler.is_forward
        )

    if stored is None:
        combination, losses = combine_folds(inner)
    else:
        combination = Combination(
            [*prior.tolist(), 1.0], [*prior.tolist(), 0.0], stored.calibration, scheduler.transform
        )
    ensemble = holdout_ensemble = _assemble(fits[holdout], combination)
    if settings.refit or stored is not None:
        # The hold-out has been predicted by now, and becomes one more fold: the latest.
        combination, losses = combine_folds([*inner, holdout])
        ensemble = _assemble(fits[folds[0]], combination)
    summaries = [
        MemberSummary(name=name, weight=weight, quantile_loss=loss, capacity=capacities.get(name))
        for name, weight, loss in zip(names, combination.location_weights, losses, strict=False)
    ]
    samples = scheduler.snapshot.samples if settings.refit else scheduler.folds[holdout].fit
    notes = []
    if capacities and (size := get_subset_size(len(samples), len(scheduler.columns))) < len(samples):
        notes.append(
            f"The trees learn from {'the latest ' * scheduler.is_forward}{size:,} of the {len(samples):,} orders."
        )
    count = sum(len(scheduler.folds[fold].validation) for fold in folds)
    return FinalFit(ensemble, holdout_ensemble, samples, count, summaries, scheduler.snapshot.stale_fraction, notes)


def _assemble(fits: Mapping[str, MemberFit], combination: Combination) -> Ensemble:
    """Leave out the members that add nothing. The SVR stays first, since its encoding defines similarity."""
    members = [fit.member for fit in fits.values() if fit.member is not None]
    kept = [k for k, weight in enumerate(combination.location_weights) if weight or k == 0]
    kept = kept if members[-1].encoding.terms else kept[:-1]
    location_weights, spread_weights = (
        [weights[k] for k in kept] for weights in (combination.location_weights, combination.spread_weights)
    )
    reduced = Combination(location_weights, spread_weights, combination.calibration, combination.target_transform)
    return Ensemble([members[k] for k in kept], reduced)
