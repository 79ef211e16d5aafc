"""`Model`: everything that turns a raw table row into predictions."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from leadtime.config.settings import Settings
from leadtime.dataset.schema import Schema
from leadtime.errors import InputError
from leadtime.features.target_transform import TargetTransform
from leadtime.model.deadlines import Deadlines
from leadtime.model.distribution import LEVELS
from leadtime.model.domain import Finding, TrainingDomain, join_findings
from leadtime.model.effects import Explainer
from leadtime.model.ensemble import Ensemble
from leadtime.model.forecast import Forecast
from leadtime.model.options import PredictionOptions
from leadtime.model.outputs import DEFAULT_QUANTILES, map_finish_columns
from leadtime.model.past_orders import PastOrders
from leadtime.model.serialization import extract_arrays, insert_arrays
from leadtime.model.status import OrderStatus
from leadtime.storage.artifacts import Artifact, ArtifactDirectory
from leadtime.storage.directory import Location
from leadtime.storage.filesystem import resolve_location
from leadtime.tables.readers import Source, read_table
from leadtime.tables.table import Table

# Further digits depend on the batch and on the processor.
SIGNIFICANT_DIGITS = 7
_PROBABILITY_DECIMALS = 4
# A quantile is supported if this many calibration samples are expected on each side of it.
_MIN_TAIL_SAMPLES = 5


@dataclass(frozen=True, repr=False)
class Model:
    """What a run stores for prediction.

    Attributes:
        as_of: When the training table was exported. None if it has no dates, and for format 1.
        stale_fraction: The fraction of orders that never close. The ensemble describes the others.
        calibration_count: The number of samples that the quantiles were calibrated on; 0 for format 1.
        source_path: The table or the model file that it came from. Its files are no more readable. Not stored.
    """

    schema: Schema
    domain: TrainingDomain
    ensemble: Ensemble
    _: KW_ONLY
    as_of: np.datetime64 | None = None
    stale_fraction: float = 0.0
    calibration_count: int = 0
    source_path: str | None = None

    def __repr__(self) -> str:
        return f"<leadtime.Model of {self.schema.target_name!r} from {len(self.features)} columns>"

    @property
    def features(self) -> list[str]:
        """The columns that a table must have for `predict`."""
        return self.ensemble.columns

    @property
    def target_transform(self) -> TargetTransform:
        return self.ensemble.combination.target_transform

    @property
    def has_distribution(self) -> bool:
        """False for a model of format 1, which has only the median, the mean and the default quantiles."""
        return len(self.ensemble.combination.calibration.levels) == len(LEVELS)

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.schema, self.domain, self.ensemble)

    def reading(self, date_format: str | None = None, decimal: Any = None) -> Self:
        """Return a copy for tables whose date format or decimal mark differs from the training table's."""
        settings = Settings.from_layers(date_format=date_format, decimal=decimal)
        return replace(self, schema=self.schema.override_formats(settings.date_format, settings.decimal))

    def predict(
        self,
        table: Source,
        *,
        quantiles: Iterable[float] | float | None = None,
        as_of: date | str | None = None,
        due: str | None = None,
        explain: bool = False,
        sheet: str | None = None,
        encoding: str | None = None,
        delimiter: str | None = None,
    ) -> pd.DataFrame:
        """Predict each row of `table`, a data frame or the path of a file. Several threads may call this at once.

        Args:
            quantiles: Further levels between 0 and 1. 0.95 adds `p95` and `finish_p95`.
            as_of: The date on which every order that has started and not ended is running. Without it, only orders
                with a blank end are, on the later of the model's export date and the table's latest date.
            due: A column of due dates or allowed durations. By default, the model's `planned` column.
            explain: Whether to add `explanation`, each column's effect against a typical order.

        Returns:
            One row for each input row, with a data frame's own index: `prediction`, `mean`, the quantiles, the finish
            dates if the start is given, `elapsed` and `remaining` if orders are running, `late_probability` if there
            is a due column, and `note`. With `elapsed`, `attrs["as_of"]` is the date that was used, in ISO format.

        Raises:
            InputError: If an argument is invalid, or the table cannot be read or lacks one of `features`.
        """
        options = PredictionOptions.from_arguments(quantiles, as_of, due, explain)
        return copy_index(table, self.predict_table(read_table(table, sheet, encoding, delimiter), options))

    def predict_table(
        self, table: Table, options: PredictionOptions | None = None, past_orders: PastOrders | None = None
    ) -> pd.DataFrame:
        """The implementation of `predict`. With `options.explain`, `past_orders` add the column `similar_orders`."""
        options = options or PredictionOptions()
        self._check_options(options)
        features = self.schema.parse_columns(table, self.features)
        status = OrderStatus.from_table(table, self.schema, options.as_of, self.as_of)
        findings = [*self._check_table(table, features, status), *self._check_levels(options, len(table))]
        if not self.has_distribution:
            findings.append((status.is_running, "running, but predicted as a new order: needs `leadtime update`"))
            status = replace(status, elapsed=np.full(len(table), np.nan), as_of=None)
        distribution = self.ensemble.predict(features)
        forecast = Forecast(distribution, status.elapsed, self.stale_fraction, self.domain.whole_durations)
        columns = self._compute_times(forecast, status, options)
        if status.is_running.any():
            findings += self._check_ages(forecast)
        if (due := self._resolve_due_column(table, options)) is not None:
            deadlines = Deadlines.from_table(table, self.schema, due, status)
            probabilities = forecast.compute_late_probability(deadlines.limits).round(_PROBABILITY_DECIMALS)
            columns["late_probability"] = np.where(np.isnan(deadlines.was_late), probabilities, deadlines.was_late)
        if options.explain:
            effects = self.explainer.compute_effects(features, columns["prediction"], status.is_running)
            columns["explanation"] = effects.format_products()
            if past_orders is not None:
                columns["similar_orders"] = past_orders.format_similar(features)
        predictions = pd.DataFrame(columns | {"note": join_findings(findings, len(table))}, copy=False)
        if status.as_of is not None:
            predictions.attrs["as_of"] = pd.Timestamp(status.as_of).isoformat(" ", "seconds").removesuffix(" 00:00:00")
        return predictions

    def predict_features(self, features: pd.DataFrame) -> pd.DataFrame:
        """Map typed `features` to `DURATION_COLUMNS`."""
        outputs = self.ensemble.predict(features).compute_outputs()
        return pd.DataFrame({name: _round_significant(values) for name, values in outputs.items()})

    def export_onnx(self, file: str | os.PathLike[str]) -> None:
        """Write the model, including its encoding, as an ONNX file.

        Raises:
            InputError: If the `onnx` extra is missing, or `file` exists and is not an earlier export.
        """
        from leadtime.model.export.writer import write_onnx

        write_onnx(self.schema, self.ensemble, Path(file), self.source_path)

    def save(self, folder: Location) -> None:
        """Write the model's files into the directory `folder`."""
        arrays: dict[str, np.ndarray] = {}
        content = {
            "schema": self.schema.model_dump(mode="json"),
            "domain": self.domain.model_dump(mode="json"),
            "ensemble": extract_arrays(self.ensemble.get_state(), arrays),
            "as_of": None if self.as_of is None else str(self.as_of),
            "stale_fraction": self.stale_fraction,
            "calibration_count": self.calibration_count,
        }
        directory = ArtifactDirectory(folder)
        directory.restrict_new_files(self.source_path)
        directory.write_model(content, arrays)

    @staticmethod
    def load(folder: Location) -> Model:
        """Read the model in the run directory `folder`. No code from the files is executed.

        Raises:
            InputError: If there is no model, or it is damaged or has a newer format.
        """
        directory = ArtifactDirectory(folder)
        content, arrays = directory.read_model()
        try:
            return Model(
                Schema.model_validate(content["schema"]),
                TrainingDomain.model_validate(content["domain"]),
                Ensemble.from_state(insert_arrays(content["ensemble"], arrays)),
                as_of=np.datetime64(content["as_of"], "us") if content.get("as_of") else None,
                stale_fraction=float(content.get("stale_fraction", 0)),
                calibration_count=int(content.get("calibration_count", 0)),
                source_path=resolve_location(f"{directory}/{Artifact.MODEL}"),
            )
        except KeyError, TypeError, ValueError:
            raise directory.make_damage_error(Artifact.MODEL) from None

    def _check_options(self, options: PredictionOptions) -> None:
        names = [name for name in ("quantiles", "as_of", "due") if getattr(options, name)]
        if names and not self.has_distribution:
            raise InputError(
                f"This model is from leadtime 0.1.0, and lacks the distribution that `{names[0]}` needs. "
                "Refit it with `leadtime update`."
            )

    def _resolve_due_column(self, table: Table, options: PredictionOptions) -> str | None:
        planned = self.schema.planned
        if options.due is not None or planned is None or not (self.has_distribution and table.has_column(planned)):
            return options.due
        needs_start = self.schema.formats[planned].kind == "date"
        return None if needs_start and not table.has_column(self.schema.start or "") else planned

    def _compute_times(self, forecast: Forecast, status: OrderStatus, options: PredictionOptions) -> dict[str, Any]:
        """Return the columns of durations and finish dates."""
        durations = forecast.compute_durations(options.quantiles)
        columns = dict(zip(durations, _round_significant(np.array(list(durations.values()))), strict=True))
        if self.schema.calendar is not None and status.starts is not None:
            for name, duration in map_finish_columns(DEFAULT_QUANTILES | options.quantiles).items():
                columns[name] = self.schema.calendar.add_to_timestamps(status.starts.to_numpy(), columns[duration])
                if status.as_of is not None:
                    # Rounding may have moved it by a few seconds.
                    earliest = (
                        status.as_of.astype("datetime64[D]") if self.schema.calendar.counts_days else status.as_of
                    )
                    np.maximum(columns[name], earliest, out=columns[name], where=status.is_running)
        if status.as_of is not None:
            columns["elapsed"] = _round_significant(status.elapsed)
            columns["remaining"] = _round_significant(columns["prediction"] - columns["elapsed"])
        return columns

    def _check_table(self, table: Table, features: pd.DataFrame, status: OrderStatus) -> Iterator[Finding]:
        yield from self.domain.check_features(features)
        for name in filter(table.has_column, self.domain.unused_ranges):
            # An ambiguous number in a column that the model does not need must not fail the prediction.
            with suppress(InputError):
                values = self.schema.create_parser(table).parse_column(name, self.schema.formats[name])
                yield self.domain.check_unused_column(name, values.to_numpy())
        if status.starts is not None:
            yield from self.domain.check_starts(status.starts.to_numpy())
            if self.schema.start not in self.features:
                yield status.is_open & np.isnat(status.starts.to_numpy()), f"missing value in {self.schema.start}"

    def _check_levels(self, options: PredictionOptions, row_count: int) -> Iterator[Finding]:
        for name, level in options.quantiles.items():
            tail_count = round(self.calibration_count * min(level, 1 - level), 6)
            if tail_count < _MIN_TAIL_SAMPLES or not LEVELS[0] <= level <= LEVELS[-1]:
                yield np.ones(row_count, bool), f"{name} is extrapolated: the past orders do not support that level"

    def _check_ages(self, forecast: Forecast) -> Iterator[Finding]:
        if (longest := self.domain.max_duration) is not None:
            yield forecast.elapsed > longest, f"older than any finished order ({longest:.4g} {self.schema.unit})"
        is_stale = ~np.isnan(forecast.elapsed) & (forecast.compute_stale_probability() > 0.5)
        yield is_stale, "probably stale: most orders of this age are never closed"


def copy_index(table: Source, predictions: pd.DataFrame) -> pd.DataFrame:
    """Give `predictions` the index of `table` if that is a data frame, and return them."""
    if isinstance(table, pd.DataFrame):
        predictions.index = table.index
    return predictions


def _round_significant(values: np.ndarray) -> np.ndarray:
    decimals = SIGNIFICANT_DIGITS - 1 - np.floor(np.log10(np.fmax(values, 1e-300)))
    # Only non-negative powers of ten are exact, so small values are multiplied and large ones divided.
    multiplier, divisor = 10.0 ** decimals.clip(0, 300), 10.0 ** (-decimals).clip(0)
    return np.round(values * multiplier / divisor) * divisor / multiplier
