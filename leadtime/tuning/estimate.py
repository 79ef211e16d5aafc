"""Estimates a run's memory and time before it starts."""

from leadtime.backends.selection import ResourceEstimate
from leadtime.config.settings import Settings
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.splits import Split
from leadtime.search.loop import create_optimizer
from leadtime.tuning.sampling import MAX_SEARCH_SAMPLES
from leadtime.tuning.svr_fit import estimate_final_fit_memory
from leadtime.tuning.svr_objective import SVR_PARAMETERS
from leadtime.tuning.user_fitness import load_fitness_functions

# The typical number of generations before an early stop.
_EARLY_STOP_GENERATIONS = 20


def estimate_resources(dataset: Dataset, split: Split, settings: Settings) -> ResourceEstimate:
    """Return the needs of one run. An invalid optimizer or fitness raises `InputError` now."""
    create_optimizer(settings, len(SVR_PARAMETERS))
    load_fitness_functions(settings.fitness)
    search_size, generation_count = min(len(split.train), MAX_SEARCH_SAMPLES), settings.iterations + 1
    if settings.early_stop:
        generation_count = min(generation_count, _EARLY_STOP_GENERATIONS)
    batch_bytes = 24 * settings.population * (settings.folds + 2) * search_size
    copy_count = 4 if settings.learns_from_open_orders else 1  # Each fold has its own training set.
    return ResourceEstimate(
        kernel_entries=settings.population * generation_count * search_size**2,
        task_bytes=estimate_final_fit_memory(len(dataset)),
        shared_bytes=copy_count * int(dataset.features.memory_usage().sum()) + 4 * search_size**2 + batch_bytes,
    )


def estimate_finalization_seconds(sample_count: int, generation_seconds: float, effort: int) -> float:
    """Return the approximate time of the final fits and the report, given the time of one generation.

    `effort` is the ensemble's, or 0 without one.
    """
    large_table_seconds = (
        min(sample_count / 1000, 15) + sample_count / 10_000 if sample_count > MAX_SEARCH_SAMPLES else 0
    )
    return (1.5 + 2 * effort) * generation_seconds + 1.5 + large_table_seconds
