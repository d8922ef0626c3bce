"""Finding which fields a user's component reads, by running it on a scenario that takes notes."""

from functools import cache
from typing import Any

import numpy as np

from polar_env.model.channels import CHANNELS, ChannelModel
from polar_env.model.fields import ScenarioFields
from polar_env.model.harvesters import HARVESTERS, Harvester
from polar_env.model.objectives import Objective
from polar_env.model.registry import Registry

_TRIALS = 16


@cache
def _noting(kind: type[ScenarioFields]) -> Any:
    class Noting(kind):  # type: ignore[valid-type, misc]
        __slots__ = ("_read",)

        def __new__(cls, **fields: Any) -> Any:
            """A scenario that the component derives from this one, as with `replace`, is a plain one."""
            return kind(**fields)

        def __getattribute__(self, name: str) -> Any:
            object.__getattribute__(self, "_read").add(name)
            return super().__getattribute__(name)

    return Noting


def unread_fields(scenario: ScenarioFields, registry: Registry) -> set[str]:
    """The built-in fields of a registry's kind that the scenario's component of that kind never looks at."""
    read: set[str] = set()
    noting = object.__new__(_noting(type(scenario)))
    object.__setattr__(noting, "_read", read)
    noting.__setstate__(scenario.__getstate__())
    read.clear()
    if registry is CHANNELS:
        model, rng = ChannelModel(noting), np.random.default_rng(0)
        for _ in range(_TRIALS):
            model.fading(rng) if scenario.sequential else model.draw(rng, 1)
    elif registry is HARVESTERS:
        Harvester(noting)
    else:
        Objective(noting).check_batched()
    return set() if "__dict__" in read else set(registry.family) - read  # A copy or a hash reads every field.
