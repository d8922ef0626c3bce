"""What an evaluation asks of each thing that it compares: an agent here or in another process, or a file of designs."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from polar_env.arrays import Array
from polar_env.data.seen import SeenDraws
from polar_env.model.encoding import Design
from polar_env.model.scenario import Scenario


class AgentFailure(Exception):
    """An agent raised, stopped, or returned a bad action. The message names the episode."""


class Place(NamedTuple):
    """The episodes, and on a sequential scenario the slot, for which decisions are wanted.

    >>> str(Place(8, 12)), str(Place(8, 9, slot=3)), str(Place(0, 0))
    ('in episodes 8 to 11', 'in episode 8, slot 3', 'before episode 0')
    """

    start: int
    stop: int
    slot: int | None = None

    @property
    def key(self) -> tuple[slice | int, ...]:
        """Its index in an array [episodes, ...] or [episodes, slots, ...]."""
        return (slice(self.start, self.stop), *([] if self.slot is None else [self.slot]))

    def episode(self, row: int) -> "Place":
        """The place of one row of the batch."""
        return Place(self.start + row, self.start + row + 1, self.slot)

    def __str__(self) -> str:
        if self.start == self.stop:
            return f"before episode {self.start}"
        episodes = (
            f"episode {self.start}" if self.stop == self.start + 1 else f"episodes {self.start} to {self.stop - 1}"
        )
        return f"in {episodes}" + ("" if self.slot is None else f", slot {self.slot}")


class Traits(NamedTuple):
    """What is known of an agent once it is built."""

    batched: bool = True
    threads: int | None = None
    trained_on: tuple[SeenDraws, ...] = ()
    """The file draws that each of its checkpoints was trained on."""


class Tally:
    """What an agent has done so far."""

    def __init__(self, notes: tuple[str, ...] = ()) -> None:
        self.notes, self.solver_failures = notes, 0
        self.timing = np.zeros(4)
        """The sums that `statistics.time_of` takes."""
        self.batch_size: int | None = None


class AgentHandle(ABC):
    """Any of its methods may raise `AgentFailure`."""

    tally: Tally

    @abstractmethod
    def start(self, scenario: Scenario) -> Traits:
        """Get ready for a scenario. An `InputError` stops the whole evaluation."""

    @abstractmethod
    def reset(self, place: Place) -> None:
        """Forget earlier episodes."""

    @abstractmethod
    def choose(self, observations: Array, place: Place) -> Array | Design:
        """The actions [n, size], or the designs, for observations [n, size]."""

    def stall(self) -> tuple[float, str] | None:
        """While it is busy: the seconds that its present call has taken, and words for where it is."""
        return None
