"""Playing a planner through a batch of episodes, to tune or train it."""

from collections.abc import Iterator

from agents.planning.planner import Planner
from polar_env.arrays import Actions
from polar_env.data.traces import Slot, Traces
from polar_env.model.dynamics import SlotScore, Storage, initial_storage, observe, play_slot


def play(planner: Planner, traces: Traces, storage: Storage | None = None) -> Iterator[tuple[Slot, Actions, SlotScore]]:
    """Each slot, the planner's actions in it, and their outcome. `storage` replaces the usual start.

    Examples:
        >>> import agents
        >>> sum(1 for _ in play(agents.make("myopic", "office"), Traces("office", seeds=[0])))
        128
    """
    scenario = planner.scenario
    planner.reset()
    for slot in traces:
        storage = (storage or initial_storage(scenario, slot.arrivals.shape[:1])).after_arrivals(slot.arrivals)
        actions = planner.act(observe(scenario, slot.observations, storage))
        outcome = play_slot(scenario, storage, slot.channels, actions)
        storage = outcome.storage
        yield slot, actions, outcome
