"""Playing a batch of sequential episodes, slot by slot, in NumPy or torch."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from polar_env.arrays import Actions, Channels, Indices, Observations, Phases
from polar_env.data.traces import Slot, Traces
from polar_env.model.dynamics import Storage, initial_storage, observe, play_slot
from polar_env.model.encoding import Design, pilot_phases_of
from polar_env.model.scenario import Scenario
from polar_env.model.score import Score


class Transition(NamedTuple):
    """One slot that has been played."""

    slot: Slot
    choice: Any
    """What the policy returned: actions or a `Design`."""
    outcome: Score


class Rollout:
    """Episodes in play. Either give `play` a policy, or call `observe` and `step` in turn.

    Args:
        traces: the episodes.
        storage: the batteries and queues to start from, in place of `initial_storage`.
        like: a tensor, to play in torch on its device, with gradients that flow from slot to slot.
        rows: which of the episodes to play. An array may repeat them, and one number leaves out the batch axis.
        play: a faster equivalent of `play_slot`.

    Examples:
        >>> import numpy as np
        >>> steps = Rollout(Traces("office", seeds=[0, 1])).play(lambda observations: np.zeros((2, 172)))
        >>> [step.outcome.battery.round()[0] for step in steps][:2]
        [array([9., 9., 9., 9.]), array([8., 8., 8., 8.])]
    """

    slot: Slot
    """The slot that was last observed."""

    def __init__(
        self,
        traces: Traces,
        storage: Storage | None = None,
        *,
        like: Any = None,
        rows: int | slice | Indices = slice(None),
        play: Callable[[Scenario, Storage, Channels, Any], Score] = play_slot,
    ) -> None:
        self.traces, self.scenario = traces, traces.scenario
        self.storage = storage
        """The batteries and queues now. Replace them with detached ones to cut the gradient."""
        self.pilot_phases: Phases | None = None
        """Under one-round sounding, the pilots that the last action chose. The gradient flows through them too."""
        self._like, self._rows, self._play = like, rows, play

    def observe(self) -> Observations:
        """Begin the next slot: its data arrives, and this is what the agent sees. One slot follows the last."""
        slot = self.traces.next_slot(self._rows, self.pilot_phases, self._like)
        storage = self.storage or initial_storage(self.scenario, slot.arrivals.shape[:-1], self._like)
        self.slot, self.storage = slot, storage.after_arrivals(slot.arrivals)
        return observe(self.scenario, slot.observations, self.storage)

    def step(self, choice: Actions | Design) -> Score:
        """Play actions or designs in the slot that was observed."""
        assert self.storage is not None
        outcome = self._play(self.scenario, self.storage, self.slot.channels, choice)
        self.storage = outcome.storage
        if self.traces.awaits_pilots:
            self.pilot_phases = pilot_phases_of(self.scenario, choice)
        return outcome

    def play(self, policy: Callable[[Observations], Actions | Design]) -> Iterator[Transition]:
        """Each remaining slot. One is made only after the decision on the one before it."""
        while self.traces.taken < self.traces.scenario.slots:
            choice = policy(self.observe())
            yield Transition(self.slot, choice, self.step(choice))
