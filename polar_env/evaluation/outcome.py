"""One agent's results."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from polar_env.arrays import Array
from polar_env.evaluation.columns import ArraySpec, ArrayStore
from polar_env.evaluation.metrics import METRICS, USER_COLUMNS, metrics_of
from polar_env.model.scenario import Scenario

_USERS_PREFIX = "user_"


@dataclass
class Outcome:
    """One agent's results, for each of its training runs.

    >>> runs = {seed: Outcome({"reward": np.array([[1.0, 2.0]])}) for seed in "01"}
    >>> Outcome.pooled(runs).metrics["reward"].shape
    (2, 2)
    """

    metrics: dict[str, Array]
    """By the names of `METRICS`, each [training runs, episodes]. Results of earlier format versions hold fewer."""
    users: dict[str, Array] = field(default_factory=dict)
    """`rates` in bit/s/Hz and `harvested_w`, each float32 [training runs, episodes, K]."""
    timing: Array = field(default_factory=lambda: np.zeros(4))
    """The sums that `statistics.time_of` takes."""
    solver_failures: int = 0
    batch_size: int | None = None
    """The most decisions in a call to `act`; 0 if it takes one observation at a time, and None if unknown."""
    threads: int | None = None
    """The CPU threads that it could use."""
    notes: tuple[str, ...] = ()
    """What a reader must know, such as that its checkpoint is unfinished."""
    runs: tuple[str, ...] = ("0",)
    """The name of each training run."""

    @staticmethod
    def specs(scenario: Scenario, runs: int, episodes: int) -> tuple[dict[str, ArraySpec], dict[str, ArraySpec]]:
        """Those of `metrics` and of `users`. Over the slots of an episode, `feasible` is a share and not a flag."""
        metrics = dict.fromkeys(metrics_of(scenario), ArraySpec((runs, episodes)))
        if not scenario.sequential:
            metrics["feasible"] = ArraySpec((runs, episodes), bool)
        return metrics, dict.fromkeys(USER_COLUMNS, ArraySpec((runs, episodes, scenario.num_users), np.float32))

    @classmethod
    def empty(
        cls, store: ArrayStore, metrics: Mapping[str, ArraySpec], users: Mapping[str, ArraySpec], **details: Any
    ) -> Self:
        """One to be filled in."""
        metric_columns, user_columns = (
            {name: store.column(spec) for name, spec in part.items()} for part in (metrics, users)
        )
        return cls(metric_columns, user_columns, **details)

    @classmethod
    def pooled(cls, runs: Mapping[str, Self]) -> Self:
        """Several training runs, by name, as one."""
        parts = list(runs.values())

        def joined(tables: list[dict[str, Array]]) -> dict[str, Array]:
            shared = [name for name in tables[0] if all(name in table for table in tables)]
            return {name: np.concatenate([table[name] for table in tables]) for name in shared}

        return replace(
            parts[0],
            metrics=joined([part.metrics for part in parts]),
            users=joined([part.users for part in parts]),
            timing=np.sum([part.timing for part in parts], 0),
            solver_failures=sum(part.solver_failures for part in parts),
            notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
            runs=tuple(map(str, runs)),
        )

    def details(self) -> dict[str, Any]:
        """All but the arrays of results, for JSON."""
        kept = {name: value for name, value in vars(self).items() if name not in ("metrics", "users")}
        return kept | {"timing": self.timing.tolist()}

    @staticmethod
    def read_details(details: Mapping[str, Any]) -> dict[str, Any]:
        """What `details` gave, as keywords of `Outcome`."""
        fields = {name: tuple(value) if isinstance(value, list) else value for name, value in details.items()}
        return fields | {"timing": np.array(details["timing"])}

    def arrays(self) -> dict[str, Any]:
        """Everything, for `np.savez`, with no pickles."""
        users = {_USERS_PREFIX + name: values for name, values in self.users.items()}
        return self.metrics | users | {"details": json.dumps(self.details())}

    @classmethod
    def from_arrays(cls, saved: Mapping[str, Array]) -> Self:
        """Read what `arrays` gave, or a sweep's job of format version 1."""
        if "details" in saved:
            details = json.loads(str(saved["details"]))
        else:
            details = {"timing": saved["timing"], "solver_failures": int(saved["solver_failures"])}
        metrics = {name: saved[name] for name in METRICS if name in saved}
        users = {name: saved[_USERS_PREFIX + name] for name in USER_COLUMNS if _USERS_PREFIX + name in saved}
        return cls(metrics, users, **cls.read_details(details))
