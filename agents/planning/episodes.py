"""Playing a planner through a batch of episodes, to tune or train it."""

from collections.abc import Iterator

from agents.planning.planner import Planner
from polar_env.arrays import Actions
from polar_env.data.traces import Slot, Traces
from polar_env.model.dynamics import SlotScore, initial_storage, observe, play_slot


def play(planner: Planner, traces: Traces) -> Iterator[tuple[Slot, Actions, SlotScore]]:
    """Each slot, the planner's actions in it, and their outcome.

    Examples:
        >>> import agents
        >>> sum(1 for _ in play(agents.make("myopic", "office"), Traces("office", seeds=[0])))
        128
    """
    scenario, storage = planner.scenario, None
    planner.reset()
    for slot in traces:
        storage = (storage or initial_storage(scenario, slot.arrivals.shape[:1])).after_arrivals(slot.arrivals)
        actions = planner.act(observe(scenario, slot.observations, storage))
        outcome = play_slot(scenario, storage, slot.channels, actions)
        storage = outcome.storage
        yield slot, actions, outcome
