"""The columns of a sweep's tables that hold what was varied."""

from typing import Any

from polar_env.evaluation.metrics import METRICS
from polar_env.model.labels import label_of

_OTHER_COLUMNS = ("agent", "run", "runs", "episodes", "batch_size", "threads", "notes", "iteration", "seconds")


def column_of(name: str) -> str:
    """The column of a varied field or option, which has a prefix where a result has the same name.

    >>> column_of("num_users"), column_of("objective"), column_of("batch_size")
    ('num_users', 'scenario_objective', 'option_batch_size')
    """
    return "scenario_" * (name in METRICS) + "option_" * (name in _OTHER_COLUMNS) + name


def column_label(column: str) -> str:
    """Its readable name, with units."""
    return label_of(column.removeprefix("scenario_").removeprefix("option_"))


def as_text(value: Any) -> str:
    """A varied value, without a float's needless zeros."""
    return f"{value:.12g}" if isinstance(value, float) else str(value)
