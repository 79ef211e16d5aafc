"""Submits the members' fits to a backend, each at most once."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import isqrt
from threading import Lock
from typing import Any

import numpy as np

from leadtime.backends.protocol import Backend, Handle
from leadtime.config.settings import SearchSettings
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.snapshot import Snapshot, take_snapshot
from leadtime.dataset.splits import Split
from leadtime.model.ensemble import Member
from leadtime.tuning.ensemble.boosting import average_boosters
from leadtime.tuning.ensemble.folds import plan_folds
from leadtime.tuning.ensemble.members import MemberFit, fit_and_predict, fit_booster_member, fit_svr_member
from leadtime.tuning.ensemble.training_set import build_training_set
from leadtime.tuning.ensemble.weights import Validation
from leadtime.tuning.preprocessing import Preprocessing
from leadtime.tuning.svr_fit import SvrSpec, estimate_final_fit_memory


class MemberScheduler:
    """The folds of one dataset and split. Runs of a sweep that share it also share every fit but the SVR's.

    A fold is an index into `folds`: the inner folds, then `HOLDOUT` and `FINAL`.
    """

    HOLDOUT, FINAL = -2, -1

    def __init__(
        self,
        dataset: Dataset,
        dataset_handle: Handle,
        split: Split,
        preprocessing: Preprocessing,
        settings: SearchSettings,
        backend: Backend,
    ) -> None:
        self._dataset, self._handle, self._settings, self._backend = dataset, dataset_handle, settings, backend
        self.transform, plan = preprocessing.target_transform, plan_folds(dataset, split)
        self.folds, self.inner_folds = [*plan.inner, plan.holdout, plan.final], range(len(plan.inner))
        self.is_forward = plan.is_forward
        self.columns = list(dataset.features) if preprocessing.selection is None else preprocessing.selection.kept
        self._memory = estimate_final_fit_memory(len(dataset))
        self._tasks: dict[tuple[object, ...], Handle] = {}
        self._lock = Lock()

    def submit_training_set(self, fold: int) -> Handle:
        arguments = (self._handle, self.columns, self.folds[fold], self.transform, self.is_forward, self._settings.seed)
        return self._submit_once((fold,), build_training_set, *arguments)

    def submit_member(self, fit: Callable[..., Member], fold: int, *arguments: object) -> Handle:
        """Submit `fit(training set, *arguments)`, whose result is a `MemberFit`. `arguments` must be hashable."""
        return self._submit_once((fold, fit, *arguments), fit_and_predict, *self._bind(fit, fold), *arguments)

    def submit_svr(self, spec: SvrSpec, fold: int) -> list[Handle]:
        arguments = (*self._bind(fit_svr_member, fold), spec, fold >= 0)
        return [self._backend.submit(fit_and_predict, *arguments, memory=self._memory)]

    def submit_booster(self, name: str, capacity: float, fold: int) -> list[Handle]:
        """Submit one fit for each of the seeds that the effort pays for."""
        effort = self._settings.effort
        seeds = np.random.SeedSequence(self._settings.seed).generate_state(isqrt(2 * effort) if fold >= 0 else effort)
        return [self.submit_member(fit_booster_member, fold, name, capacity, seed) for seed in seeds.tolist()]

    def gather_fit(self, handles: Sequence[Handle]) -> MemberFit:
        """Return the mean of one member's fits on one fold."""
        fits = self._backend.gather(handles)
        if len(fits) == 1:
            return MemberFit(*fits[0])
        members, predictions = zip(*fits, strict=True)
        return MemberFit(None if members[0] is None else average_boosters(*members), np.mean(predictions, axis=0))

    def create_validation(self, folds: Sequence[int]) -> Validation:
        """Return the outcomes of the folds' validation samples; as known before the hold-out, unless that is one."""
        snapshot = self.snapshot if self.HOLDOUT in folds else self._training_snapshot
        samples = np.concatenate([self.folds[fold].validation for fold in folds])
        return Validation.from_snapshot(snapshot, samples, self.transform)

    @cached_property
    def snapshot(self) -> Snapshot:
        return take_snapshot(self._dataset)

    @cached_property
    def _training_snapshot(self) -> Snapshot:
        return take_snapshot(self._dataset, self.folds[self.HOLDOUT].fit, self.folds[self.HOLDOUT].cutoff)

    def _bind(self, fit: Callable[..., Member], fold: int) -> tuple[Any, ...]:
        return fit, self.submit_training_set(fold), self._handle, self.folds[fold].validation, fold < 0

    def _submit_once(self, key: tuple[object, ...], function: Callable[..., Any], *arguments: Any) -> Handle:
        with self._lock:
            if key not in self._tasks:
                self._tasks[key] = self._backend.submit(function, *arguments, memory=self._memory)
            return self._tasks[key]
