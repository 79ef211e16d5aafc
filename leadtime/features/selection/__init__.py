"""The papers' two methods of column selection: backward elimination by a random forest, and grey relational grades.

Both select source columns, so all the encoded features of one column are kept or dropped together.
"""

from typing import Annotated

from pydantic import Field

from leadtime.features.selection.forest import ForestSelection, ForestSummary, eliminate_by_forest
from leadtime.features.selection.grey import GreySelection, GreySummary, select_by_grey_grade

__all__ = [
    "ForestSummary",
    "GreySummary",
    "Selection",
    "SelectionSummary",
    "eliminate_by_forest",
    "select_by_grey_grade",
]

type Selection = ForestSelection | GreySelection
type SelectionSummary = Annotated[ForestSummary | GreySummary, Field(discriminator="method")]
