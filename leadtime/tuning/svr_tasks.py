"""The stateless task that fits SVR candidates on cross-validation folds."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from leadtime.svr.kernels import Kernel
from leadtime.svr.solver import Solver, TrainingMatrix
from leadtime.tuning.cross_validation import CrossValidation

# Candidates share a task until their kernel matrices hold this many entries: below it, a task costs more than its fits.
BATCH_ENTRIES = 2_000_000
# scikit-learn's default tolerance, on a target scaled to [0, 1].
RELATIVE_TOLERANCE = 1e-3


def compute_tolerance(y: np.ndarray) -> float:
    return RELATIVE_TOLERANCE * (float(np.ptp(y)) or 1)


@dataclass(frozen=True)
class SvrProblem:
    """What all candidates of a search have in common, besides the training matrix."""

    cv: CrossValidation
    kernel: Kernel
    step_limit: int

    @property
    def batch_size(self) -> int:
        """The number of candidates whose kernel matrices hold `BATCH_ENTRIES`. Zero for a large problem."""
        return BATCH_ENTRIES // len(self.cv.target) ** 2


class Batch(NamedTuple):
    parameters: np.ndarray  # (b, 3): C, epsilon, sigma
    warm_starts: np.ndarray  # (b, folds, n): coefficients ÷ C
    reference_losses: np.ndarray  # (b, validation samples); NaN for a candidate that must not be pruned

    def select_candidates(self, candidates: slice) -> Batch:
        return Batch(*(array[candidates] for array in self))


class FoldFits(NamedTuple):
    normalized_coefficients: np.ndarray  # (b, folds, n): coefficients ÷ C
    predictions: np.ndarray  # (b, validation samples), transformed; NaN in folds that were not fitted
    hit_step_limit: np.ndarray  # (b, folds)

    @classmethod
    def allocate(cls, cv: CrossValidation, candidate_count: int) -> Self:
        return cls(
            np.zeros((candidate_count, *cv.fit_weights.shape), np.float32),
            np.full((candidate_count, len(cv.actual)), np.nan),
            np.zeros((candidate_count, len(cv.folds)), bool),
        )


def fit_folds(matrix: TrainingMatrix, problem: SvrProblem, batch: Batch, folds: range) -> FoldFits:
    """Fit every candidate of `batch` on `folds`, `problem.batch_size` candidates at a time.

    A pure function of its arguments. It prunes only if `folds` starts with the first fold.
    """
    step = max(problem.batch_size, 1)
    parts = (
        _fit_together(matrix, problem, batch.select_candidates(slice(first, first + step)), folds)
        for first in range(0, len(batch.parameters), step)
    )
    return FoldFits(*map(np.concatenate, zip(*parts, strict=True)))


def _fit_together(matrix: TrainingMatrix, problem: SvrProblem, batch: Batch, folds: range) -> FoldFits:
    cv, tolerance = problem.cv, compute_tolerance(problem.cv.y)
    C, epsilon, sigma = batch.parameters.T
    solver = Solver(matrix, problem.kernel, sigma)
    result = FoldFits.allocate(cv, len(C))
    active = np.arange(len(C))
    may_prune = folds.start == 0 and not np.isnan(batch.reference_losses[:, 0]).all()
    for fold in folds:
        costs = C[active, None]
        starts = costs * batch.warm_starts[active, fold]
        fits = solver.fit(
            active, cv.y, costs * cv.fit_weights[fold], epsilon[active], starts, tolerance, problem.step_limit
        )
        result.normalized_coefficients[active, fold] = fits.coefficients / costs
        result.predictions[active, cv.fold_slices[fold]] = fits.predictions[:, cv.folds[fold][1]]
        result.hit_step_limit[active, fold] = fits.violation > tolerance
        if may_prune and fold + 1 < folds.stop:
            active = active[~cv.find_pruned(result.predictions[active], batch.reference_losses[active], fold)]
            if not len(active):
                break
    return result
