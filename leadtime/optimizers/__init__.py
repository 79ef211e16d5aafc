"""Minimizers of any function on a box, with one batch ask/tell interface. They never see data or models."""

from numpy.typing import ArrayLike

from leadtime.errors import InputError
from leadtime.messages import format_names, suggest_name
from leadtime.optimizers.base import Optimizer, Option, Proposal
from leadtime.optimizers.bat import BatOptimizer
from leadtime.optimizers.cma_es import CmaEsOptimizer
from leadtime.optimizers.ga import GeneticOptimizer
from leadtime.optimizers.goa import GrasshopperOptimizer
from leadtime.optimizers.grid import GridSearch
from leadtime.optimizers.nhpso_jtvac import NhpsoJtvacOptimizer
from leadtime.optimizers.pareto import ParetoOptimizer
from leadtime.optimizers.pso import ParticleSwarmOptimizer
from leadtime.optimizers.random_search import RandomSearch
from leadtime.optimizers.tpe import TpeOptimizer
from leadtime.user_code import import_reference, is_reference

__all__ = ["OPTIMIZERS", "Optimizer", "Option", "Proposal", "create"]

OPTIMIZERS: dict[str, type[Optimizer]] = {
    "nhpso-jtvac": NhpsoJtvacOptimizer,
    "pso": ParticleSwarmOptimizer,
    "bat": BatOptimizer,
    "ga": GeneticOptimizer,
    "goa": GrasshopperOptimizer,
    "random": RandomSearch,
    "grid": GridSearch,
    "cmaes": CmaEsOptimizer,
    "tpe": TpeOptimizer,
}


def check_name(name: str) -> None:
    """Raise `InputError` unless `name` is a key of `OPTIMIZERS` or a MODULE:NAME, which is not imported."""
    if name not in OPTIMIZERS and not is_reference(name):
        choices = f" Choose from {format_names(OPTIMIZERS)}, or name your own as MODULE:NAME."
        raise InputError(f"There is no optimizer {name!r}.{suggest_name(name, OPTIMIZERS) or choices}")


def _load_class(name: str) -> type[Optimizer]:
    check_name(name)
    found = OPTIMIZERS[name] if name in OPTIMIZERS else import_reference(name)
    if not (isinstance(found, type) and issubclass(found, Optimizer)):
        raise InputError(f"The optimizer {name!r} must be a subclass of leadtime.optimizers.Optimizer.")
    return found


def create(
    name: str,
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    population: int,
    iterations: int,
    seed: int,
    objectives: int = 1,
    **options: float,
) -> Optimizer:
    """Create an optimizer.

    Args:
        name: A key of `OPTIMIZERS`, or a subclass of `Optimizer` as MODULE:NAME.
        lower: The lower bound of each dimension.
        upper: The upper bound of each dimension.
        population: The number of candidates in a generation, at least 2.
        iterations: The number of generations after the initial one.
        seed: Determines every random draw.
        objectives: The number of scores of a candidate. If there are several, all must be positive.
        **options: Values for the optimizer's `OPTIONS`.

    Raises:
        InputError: If `name` or an option is unknown, or a value is out of range.
    """
    optimizer_class = _load_class(name)
    if objectives == 1:
        return optimizer_class(lower, upper, population=population, iterations=iterations, seed=seed, **options)
    return ParetoOptimizer(
        optimizer_class,
        lower,
        upper,
        population=population,
        iterations=iterations,
        seed=seed,
        objectives=objectives,
        **options,
    )
