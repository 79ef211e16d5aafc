"""How a table was read and split. The field names are keys of `result.json`."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """An immutable value that is stored as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class RowCounts(Record):
    """Numbers of table rows, by role."""

    read: int
    used: int
    train: int
    test: int
    final: int  # used only by the refit
    set_aside: int  # excluded


class SampleCounts(Record):
    """Numbers of samples, by role. They differ from `RowCounts` only for an event log."""

    used: int
    train: int
    test: int
    final: int


class ColumnUse(Record):
    name: str
    type: str  # number, category, date, identifier or text
    use: str  # feature, left out, or a role such as target
    reason: str = ""


class TargetSummary(Record):
    name: str
    unit: str | None
    min: float
    p10: float
    median: float
    p90: float
    max: float
    mean: float
    zeros: int
    offset: float


class DatasetSummary(Record):
    jobs: SampleCounts
    set_aside: dict[str, int]  # number of excluded rows, by reason
    columns: list[ColumnUse]
    target: TargetSummary
    split: Literal["random", "time"]
    folds: int
    group: str | None
    features_confirmed: bool  # open orders or `known_from` show which columns are known at prediction time
    plan_overwritten: bool
    notes: list[str]
