"""What a caller can ask of a prediction, validated once for all front ends."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime
from numbers import Real
from typing import Self

from leadtime.config.settings import Settings
from leadtime.errors import InputError
from leadtime.model.outputs import format_quantile_name

MAX_QUANTILE_COUNT = 100
_MIN_LEVEL = 1e-6


@dataclass(frozen=True)
class PredictionOptions:
    """The arguments of `Model.predict` of the same names. `quantiles` maps output columns to ascending levels."""

    quantiles: dict[str, float] = field(default_factory=dict)
    as_of: datetime | None = None
    due: str | None = None
    explain: bool = False

    @classmethod
    def from_arguments(
        cls,
        quantiles: Iterable[float] | float | None = None,
        as_of: date | str | None = None,
        due: str | None = None,
        explain: bool = False,
    ) -> Self:
        """Raises `InputError` if an argument is invalid."""
        if due is not None and not isinstance(due, str):
            raise InputError(f"`due` must be the name of a column, got {type(due).__name__!r}.")
        export_time = None if as_of is None else Settings.from_layers(as_of=as_of).as_of
        return cls({} if quantiles is None else _parse_levels(quantiles), export_time, due, explain)


def _parse_levels(quantiles: Iterable[float] | float) -> dict[str, float]:
    levels = list(quantiles) if isinstance(quantiles, Iterable) and not isinstance(quantiles, str) else [quantiles]
    if len(levels) > MAX_QUANTILE_COUNT:
        raise InputError(f"`quantiles` takes at most {MAX_QUANTILE_COUNT} levels, got {len(levels):,}.")
    for level in levels:
        if not isinstance(level, Real) or not _MIN_LEVEL <= level <= 1 - _MIN_LEVEL:
            raise InputError(f"`quantiles` must be between 0 and 1, such as 0.95 for 95 %, got {level!r}.")
    return {format_quantile_name(level): level for level in sorted(map(float, levels))}
