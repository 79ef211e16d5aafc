from .dataset.demo import demo_table
from .errors import InputError, LeadtimeError
from .estimators.search_cv import SwarmSearchCV
from .estimators.selectors import ForestSelector, GreySelector
from .estimators.svr import SVR
from .estimators.swarm import SwarmSVR
from .model.model import Model
from .progress import Progress
from .workflows.backtest import backtest
from .workflows.backtest_result import Backtest
from .workflows.evaluate import Evaluation, evaluate
from .workflows.explain import Explanation
from .workflows.inspect import Inspection, inspect
from .workflows.minimize import Minimum, minimize
from .workflows.results import Run, load
from .workflows.resume import resume
from .workflows.run import choose, tune
from .workflows.sweep import sweep
from .workflows.sweep_result import Sweep
from .workflows.update import update

__version__: str

__all__ = [
    "SVR",
    "Backtest",
    "Evaluation",
    "Explanation",
    "ForestSelector",
    "GreySelector",
    "InputError",
    "Inspection",
    "LeadtimeError",
    "Minimum",
    "Model",
    "Progress",
    "Run",
    "SwarmSVR",
    "SwarmSearchCV",
    "Sweep",
    "backtest",
    "choose",
    "demo_table",
    "evaluate",
    "inspect",
    "load",
    "minimize",
    "resume",
    "sweep",
    "tune",
    "update",
]
