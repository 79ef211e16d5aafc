"""The typed contents of `result.json`."""

from typing import Any

from leadtime.config.settings import Settings
from leadtime.dataset.summary import DatasetSummary, Record, RowCounts
from leadtime.evaluation.metrics import DistributionMetrics, Metrics
from leadtime.features.selection import SelectionSummary
from leadtime.search.space import Space
from leadtime.tuning.code_version import CodeChange


class TableSource(Record):
    name: str
    path: str | None  # None for a data frame
    sha256: str


class BestParameters(Record):
    C: float
    epsilon: float
    sigma: float
    kernel: str
    gamma: float


class CrossValidationScore(Record):
    fitness: str
    score: float
    folds: list[float | None]
    cold_score: float | None  # without warm starts, at a tight tolerance


class BaselineMetrics(Metrics, frozen=True):
    """A baseline's hold-out metrics."""

    train: Metrics | None = None
    folds: list[float | None] | None = None  # cross-validation scores of `untuned_svr` under `exact`
    model: Metrics | None = None  # for `planned`: the model's metrics on the samples that have a plan


class FrontPoint(Record, extra="allow"):
    """A point of the Pareto front. It has one more field for each fitness."""

    point: int
    C: float
    epsilon: float
    sigma: float
    chosen: bool

    def get_score(self, fitness: str) -> float:
        return float(getattr(self, fitness))


class MemberSummary(Record):
    name: str
    weight: float
    quantile_loss: float  # out of fold, on the scale of the target or its logarithm
    capacity: float | None  # a booster's selected parameter


class BackendSummary(Record):
    backend: str
    workers: int


class SearchResult(Record):
    """The outcome of the SVR's search."""

    best: BestParameters
    cv: CrossValidationScore
    evaluations: int
    generations: int
    statuses: dict[str, int]
    front: list[FrontPoint] | None
    space: Space
    on_bounds: list[str]
    selection: SelectionSummary | None
    ended_by: str


class RunResult(SearchResult):
    """Everything that the summary and the report of a run state."""

    target: str
    unit: str | None
    rows: RowCounts
    features: list[str]
    test: DistributionMetrics
    train: Metrics
    constant: Metrics  # hold-out metrics of the training median
    baselines: dict[str, BaselineMetrics]
    converged: bool
    support_vectors: int
    approximations: list[str]
    importance: dict[str, float]
    offset: float
    data: DatasetSummary
    settings: Settings
    ran_on: BackendSummary
    versions: dict[str, str]
    code_changes: tuple[CodeChange, ...] = ()
    table: TableSource
    seconds: float
    members: tuple[MemberSummary, ...] = ()  # empty for an SVR on finished orders alone

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form. A baseline's optional keys appear only where they apply."""
        content = self.model_dump(mode="json")
        baselines = {name: metrics.model_dump(exclude_defaults=True) for name, metrics in self.baselines.items()}
        return content | {"baselines": baselines}
