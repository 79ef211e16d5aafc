"""The cross-validated error of an SVR as a search objective, evaluated on a backend's workers."""

from collections.abc import Mapping

import numpy as np

from leadtime.backends.protocol import Backend, Handle
from leadtime.search.objective import BatchScores, Status
from leadtime.search.sharding import Shard, plan_shards
from leadtime.search.warm_start import WarmStartCache
from leadtime.svr.solver import estimate_fit_memory
from leadtime.tuning.svr_tasks import Batch, FoldFits, SvrProblem, fit_folds
from leadtime.user_code import is_reference

SVR_PARAMETERS = ("C", "epsilon", "sigma")
# How far the coefficients move for a factor of e in each parameter.
_SENSITIVITIES = np.array([1.0, 0.5, 4.0])


class SvrEvaluator:
    """Distributes batches over a backend's workers. The sharding never affects the result."""

    def __init__(self, backend: Backend, matrix: Handle, problem: SvrProblem) -> None:
        self._backend, self._matrix, self.problem = backend, matrix, problem
        self._problem_handle = backend.put(problem)

    def fit_batch(self, batch: Batch) -> FoldFits:
        cv, candidate_count = self.problem.cv, len(batch.parameters)
        # A fit's time grows with C, and the longest task should not start last.
        shards = sorted(
            self.plan_shards(candidate_count), key=lambda shard: -batch.parameters[shard.candidates, 0].sum()
        )
        memory = estimate_fit_memory(len(cv.target))
        tasks = [
            self._backend.submit(
                fit_folds, self._matrix, self._problem_handle, batch.select_candidates(candidates), folds, memory=memory
            )
            for candidates, folds in shards
        ]
        fits = FoldFits.allocate(cv, candidate_count)
        for (candidates, folds), part in zip(shards, self._backend.gather(tasks), strict=True):
            fold_slice = slice(folds.start, folds.stop)
            sample_slice = slice(cv.fold_slices[folds[0]].start, cv.fold_slices[folds[-1]].stop)
            fits.normalized_coefficients[candidates, fold_slice] = part.normalized_coefficients[:, fold_slice]
            fits.predictions[candidates, sample_slice] = part.predictions[:, sample_slice]
            fits.hit_step_limit[candidates, fold_slice] = part.hit_step_limit[:, fold_slice]
        if any(shard.folds.start for shard in shards) and not np.isnan(batch.reference_losses[:, 0]).all():
            self._discard_pruned_folds(batch, fits)
        return fits

    def plan_shards(self, candidate_count: int) -> list[Shard]:
        backend, problem = self._backend, self.problem
        fold_count = len(problem.cv.folds)
        return plan_shards(candidate_count, fold_count, backend.worker_count, backend.search_count, problem.batch_size)

    def _discard_pruned_folds(self, batch: Batch, fits: FoldFits) -> None:
        """Leave exactly what one task with all the folds would have produced."""
        cv = self.problem.cv
        for fold, part in enumerate(cv.fold_slices[:-1]):
            is_unfitted = np.isnan(fits.predictions[:, part.start])
            pruned = is_unfitted | cv.find_pruned(fits.predictions, batch.reference_losses, fold)
            fits.normalized_coefficients[pruned, fold + 1 :] = 0
            fits.predictions[pruned, part.stop :] = np.nan
            fits.hit_step_limit[pruned, fold + 1 :] = False


class SvrObjective:
    """Implements `search.objective.Objective`, with warm starts and pruning from earlier generations."""

    def __init__(self, evaluator: SvrEvaluator, population_size: int) -> None:
        self._evaluator, self._cv = evaluator, evaluator.problem.cv
        self.fitness, self.fold_count = self._cv.fitness, len(self._cv.folds)
        self.cache = WarmStartCache(population_size, _SENSITIVITIES, self._cv.fit_weights.shape, self._cv.fold_slices)

    def evaluate(self, members: np.ndarray, parameters: np.ndarray, thresholds: np.ndarray) -> BatchScores:
        batch = Batch(parameters, self.cache.find_warm_starts(parameters), self._compute_reference_losses(thresholds))
        fits = self._evaluator.fit_batch(batch)
        fold_scores = self._cv.compute_fold_scores(fits.predictions)
        scores = self._cv.average_folds(fold_scores)
        pruned, failed = np.isnan(fits.predictions[:, -1]), ~np.isfinite(scores).all(axis=1)
        scores[pruned | failed] = np.nan
        status = np.select(
            [pruned, failed, fits.hit_step_limit.any(axis=1)],
            [Status.PRUNED, Status.FAILED, Status.STEP_LIMIT],
            Status.SCORED,
        )
        first_scores = np.where(pruned | failed, np.inf, scores[:, 0])
        self.cache.add_batch(members, parameters, first_scores, fits.normalized_coefficients, fits.predictions)
        return BatchScores(scores, fold_scores, status)

    def get_state(self) -> dict[str, np.ndarray]:
        return self.cache.get_state()

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        self.cache.set_state(state)

    def _compute_reference_losses(self, thresholds: np.ndarray) -> np.ndarray:
        """Return the sample losses of the cached candidate nearest each threshold, rescaled to score exactly that."""
        losses = np.full((len(thresholds), len(self._cv.actual)), np.nan, np.float32)
        # A user's fitness has no sample losses, so it is never pruned.
        is_finite = np.isfinite(thresholds) & (not is_reference(self.fitness[0]))
        if is_finite.any() and (slots := self.cache.find_nearest_scores(thresholds[is_finite])) is not None:
            factors = (thresholds[is_finite] / self.cache.scores[slots]) ** (2 if self.fitness[0] == "rmse" else 1)
            losses[is_finite] = self._cv.compute_losses(self.cache.predictions[slots]) * factors[:, None]
        return losses
