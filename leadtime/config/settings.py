"""The one validated settings type behind flags, config files, the Python API and the run directory."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from leadtime.errors import InputError
from leadtime.messages import format_names, suggest_name
from leadtime.storage.filesystem import resolve_location
from leadtime.user_code import is_reference

T = TypeVar("T")


def _to_tuple(value: Any) -> Any:
    return (value,) if isinstance(value, str) else value


def _split_commas(value: Any) -> Any:
    return tuple(part.strip() for part in value.split(",")) if isinstance(value, str) else value


def _check_range(bounds: tuple[float, float]) -> tuple[float, float]:
    if not 0 < bounds[0] <= bounds[1]:
        raise ValueError("must be [low, high] with 0 < low <= high")
    return bounds


def _check_fitness(name: str) -> str:
    # A user's function is imported only when a search starts, so that reading stored settings imports no code.
    if name not in get_args(FitnessName) and not is_reference(name):
        raise ValueError(f"must be one of {format_names(get_args(FitnessName))}, or your own function as MODULE:NAME")
    return name


def _check_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError, UnicodeError:
        raise ValueError("must name a text encoding, such as utf-8, cp1252 or cp850") from None
    return name


def _parse_delimiter(text: str) -> str:
    delimiter = "\t" if text.lower() in ("tab", r"\t") else text
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ValueError('must be "tab", or one character other than a quotation mark or a line break')
    return delimiter


def _check_year(timestamp: datetime) -> datetime:
    # A number such as 20260301 is taken for Unix time, which puts it in 1970.
    if not 1970 < timestamp.year < 2200:
        raise ValueError("must be a date from 1971 to 2199, written like 2026-03-01")
    return timestamp


ExportTime = Annotated[datetime, AfterValidator(_check_year)]
Columns = Annotated[tuple[str, ...], BeforeValidator(_to_tuple)]
Choices = Annotated[tuple[T, ...], BeforeValidator(_split_commas)]
Range = Annotated[tuple[float, float], AfterValidator(_check_range)]
FitnessName = Literal["mape", "mae", "rmse", "mse", "log_error"]
OptimizerName = Literal["nhpso-jtvac", "pso", "bat", "ga", "goa", "random", "grid", "cmaes", "tpe"]
BaselineName = Literal[
    "median", "elastic_net", "random_forest", "boosted_trees", "untuned_svr", "adaboost", "neural_network", "grid_svr"
]

# The fields' own defaults are the `auto` recipe.
_PAPER_DEFAULTS = {
    "incomplete": "set-aside",
    "scaling": "minmax",
    "target_scaling": "minmax",
    "kernel": "rbf",
    "learn_weights": False,
    "early_stop": False,
    "refit": False,
    "use_planned": False,
    "ensemble": False,
    "use_open_orders": False,
}
RECIPES: dict[str, dict[str, Any]] = {
    "auto": {},
    "shipyard": {
        **_PAPER_DEFAULTS,
        "select": "forest",
        "c_range": (1, 1000),
        "epsilon_range": (0.001, 1),
        "sigma_range": (0.01, 10),
        "fitness": "mape",
        "iterations": 500,
        "compare_with": ("untuned_svr", "elastic_net", "adaboost"),
    },
    "sewing": {
        **_PAPER_DEFAULTS,
        "test_share": 17 / 105,
        "select": "grey",
        "c_range": (0.1, 150),
        "epsilon_range": (0.01, 0.01),
        "sigma_range": (0.01, 1000),
        "fitness": "mse",
        "optimizer": "pso",
        "optimizer_options": {"pso": {"c1": 1.5, "c2": 1.5}},
        "iterations": 200,
        "compare_with": ("neural_network", "grid_svr"),
    },
}


class TableSettings(BaseModel):
    """How a table of past orders is read and split."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    target: str | None = Field(None, description="The column to predict.")
    start: str | None = Field(None, description="Predict the time from this date column...")
    end: str | None = Field(None, description="...to this one.")
    unit: Literal["minutes", "hours", "days", "workdays"] | None = Field(
        None, description="The unit of that time. Chosen from the data if not given."
    )
    workweek: str = Field("Mon Tue Wed Thu Fri", description="The days that count as working days.")
    holidays: Choices[date] = Field((), description="Dates that are not working days: 2026-12-25,2027-01-01.")
    feature: Columns = Field((), description="Use this column although it would be left out. Repeatable.")
    drop: Columns = Field((), description="Leave this column out. Repeatable.")
    categorical: Columns = Field((), description="Read this column as codes, not numbers. Repeatable.")
    group: str | None = Field(None, description="Rows that share this column's value stay on one side of every split.")
    job: str | None = Field(None, description="The table is an event log: make one row for each value of this column.")
    time: str | None = Field(None, description="When each order started, where `target` is used.")
    as_of: ExportTime | None = Field(None, description="When the table was exported. Default: its latest date.")
    planned: str | None = Field(None, description="The planner's own figure, a duration or a date, to compare with.")
    known_from: str | None = Field(None, description="A table of orders to predict: only its columns are used.")
    split: Literal["random", "time"] | None = Field(
        None, description="How rows are held out. Default: by time when a time is known."
    )
    sheet: str | None = Field(None, description="The workbook's sheet to read.")
    encoding: Annotated[str, AfterValidator(_check_encoding)] | None = Field(
        None, description="The text file's encoding, such as cp1252. Default: detected."
    )
    delimiter: Annotated[str, AfterValidator(_parse_delimiter)] | None = Field(
        None, description="The text file's delimiter: one character, or tab. Default: detected."
    )
    date_format: str | None = Field(None, description="How to read dates that could go either way, such as %d/%m/%Y.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark, where numbers could go either way.")
    incomplete: Literal["keep", "set-aside"] = "keep"
    use_planned: bool = True
    group_duplicates: bool = True
    test_share: float = Field(0.2, gt=0, le=0.5)

    @property
    def file_options(self) -> dict[str, str | None]:
        """The keyword arguments of `read_table`."""
        return {"sheet": self.sheet, "encoding": self.encoding, "delimiter": self.delimiter}


class SearchSettings(TableSettings):
    """What is fitted and how it is tuned."""

    recipe: Literal["auto", "shipyard", "sewing"] = Field("auto", description="A named set of defaults.")
    # Checked when the optimizer is created, so that reading stored settings imports no code.
    optimizer: OptimizerName | str = Field(
        "nhpso-jtvac", description="What searches for C, epsilon and sigma. Name your own as MODULE:NAME."
    )
    population: int = Field(20, ge=2, le=1000, description="Candidates in a generation.")
    iterations: int = Field(100, ge=0, le=100_000, description="Generations after the first.")
    folds: int = Field(5, ge=2, le=50, description="Cross-validation folds.")
    fitness: Choices[Annotated[str, AfterValidator(_check_fitness)]] = Field(
        ("log_error",),
        min_length=1,
        description="mape, mae, rmse, mse, log_error or MODULE:NAME. Several give a Pareto front.",
    )
    select: Literal["none", "forest", "grey"] = Field("none", description="How columns are selected.")
    seed: int = Field(0, ge=0, lt=2**32, description="One seed gives one result.")
    optimizer_seed: int | None = Field(None, ge=0, lt=2**32, description="Seeds the optimizer alone. Default: `seed`.")
    time_limit: float | None = Field(None, gt=0, description="End the search in time to finish in this many seconds.")
    early_stop: bool = Field(True, description="Stop when gains fall below the noise between folds.")
    exact: bool = Field(False, description="Score every candidate on every fold.")
    baselines: bool = Field(True, description="Compare the model with simpler ones.")
    ensemble: bool = Field(True, description="Combine the SVR with boosted trees and a linear model.")
    effort: int = Field(
        1, ge=1, le=256, description="Spend about this many times the work on the ensemble, in parallel."
    )
    use_open_orders: bool = True
    compare_with: Choices[BaselineName] = ("median", "elastic_net", "random_forest", "boosted_trees")
    keep_features: int | None = Field(None, ge=1)
    scaling: Literal["skew", "minmax"] = "skew"
    target_scaling: Literal["log", "minmax", "none"] = "log"
    kernel: Literal["auto", "rbf", "laplace"] = "auto"
    learn_weights: bool = True
    c_range: Range | None = None
    epsilon_range: Range | None = None
    sigma_range: Range | None = None
    search_scale: Literal["log", "linear"] = "log"
    optimizer_options: dict[str, dict[str, float]] = {}
    step_limit: int = Field(2_000_000, ge=1)
    point: int | None = Field(None, ge=1)
    refit: bool = True

    @property
    def learns_from_open_orders(self) -> bool:
        """Whether open and recent orders are used. An ensemble always uses them."""
        return self.use_open_orders or self.ensemble

    def get_optimizer_options(self) -> dict[str, float]:
        return self.optimizer_options.get(self.optimizer, {})

    def get_optimizer_seed(self) -> int:
        return self.seed if self.optimizer_seed is None else self.optimizer_seed


class Settings(SearchSettings):
    """Everything that a run needs besides its table. The fields added here never change a result."""

    backend: Literal["auto", "local", "ray"] = Field("auto", description="Threads in this process, or Ray.")
    workers: int | None = Field(None, ge=1, le=4096, description="Cores to use in all. Default: all that are allowed.")
    address: str | None = Field(None, description="Connect to the Ray cluster at this address.")

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.target is not None and self.end is not None:
            raise ValueError("Give either `target`, or `start` with `end`, not both.")
        if self.end is not None and self.start is None:
            raise ValueError("`end` requires `start`.")
        if conflicts := set(self.feature) & set(self.drop):
            raise ValueError(f"{min(conflicts)!r} is named in both `feature` and `drop`.")
        if len(set(self.fitness)) < len(self.fitness):
            raise ValueError("`fitness` names a metric twice.")
        if self.address is not None and self.backend == "local":
            raise ValueError('`address` requires `backend="ray"`.')
        return self

    @classmethod
    def from_layers(cls, *layers: Mapping[str, Any], **overrides: Any) -> Self:
        """Merge the recipe's defaults, `layers` and `overrides`. Later values take precedence; None is ignored.

        `optimizer_options` are merged option by option.

        Raises:
            InputError: If a setting is unknown or invalid, or if two settings conflict.
        """
        values: dict[str, Any] = {}
        for layer in (*layers, overrides):
            values = _merge(values, dict(_normalize_setting(*item) for item in layer.items() if item[1] is not None))
        if "known_from" in values:
            values["known_from"] = resolve_location(str(values["known_from"]))
        try:
            return cls(**_merge(RECIPES.get(str(values.get("recipe")), {}), values))
        except ValidationError as error:
            raise InputError(_format_validation_error(error, cls)) from None


# The settings that determine where a run executes. They never change its result.
EXECUTION_SETTINGS = tuple(name for name in Settings.model_fields if name not in SearchSettings.model_fields)


def _merge(base: Any, overrides: Any) -> Any:
    """Merge nested mappings key by key. Any other value of `overrides` replaces that of `base`."""
    if isinstance(base, Mapping) and isinstance(overrides, Mapping):
        return {**base, **{key: _merge(base.get(key), value) for key, value in overrides.items()}}
    return overrides


# The settings that an update may change: they describe the new file, or where the work runs.
UPDATE_SETTINGS = ("as_of", "sheet", "encoding", "delimiter", "date_format", "decimal", *EXECUTION_SETTINGS)


def _normalize_setting(key: str, value: Any) -> tuple[str, Any]:
    """A config file may spell a setting like its flag: `time-limit`, `no-early-stop`."""
    name = key.replace("-", "_")
    if name.startswith("no_") and name[3:] in Settings.model_fields and isinstance(value, bool):
        return name[3:], not value
    return name, value


def _format_validation_error(error: ValidationError, model: type[BaseModel]) -> str:
    """Return the first problem in `error` as one sentence."""
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return message
    name = str(problem["loc"][0])
    if problem["type"] == "extra_forbidden":
        return f"There is no setting {name!r}.{suggest_name(name, model.model_fields)}"
    return f"`{name}` cannot be {problem['input']!r}: {message[0].lower()}{message[1:]}."
