"""Playing episodes with one agent, and keeping its designs and its means over the slots."""

from collections.abc import Mapping

import numpy as np

from polar_env.arrays import Array, squared
from polar_env.data.rollout import Rollout
from polar_env.data.traces import Traces
from polar_env.evaluation.agent_handle import AgentHandle, Place
from polar_env.evaluation.metrics import Measures, QueueTotals, fairness, measure_slot, users_with
from polar_env.model.encoding import Design, design_from_action
from polar_env.model.scenario import Scenario
from polar_env.model.thresholds import FEASIBILITY_TOLERANCE

HISTORY_SLOTS = 512
"""The slots of the first episode that are kept, to be plotted."""
HISTORY_COLUMNS = ("reward", "gain_db", "battery", "queue")


def decide(
    handle: AgentHandle, scenario: Scenario, observations: Array, place: Place, kept: Mapping[str, Array] | None
) -> Array | Design:
    """Ask for decisions on the observations. `kept` takes the designs."""
    choice = handle.choose(observations, place)
    if kept is not None:
        design = choice if isinstance(choice, Design) else design_from_action(scenario, choice)
        for name, values in design._asdict().items():
            kept[name][place.key] = values
    return choice


def measure_episodes(
    handle: AgentHandle, traces: Traces, place: Place, kept: Mapping[str, Array] | None
) -> tuple[Measures, dict[str, Array]]:
    """Play a batch of sequential episodes.

    Returns:
        Each episode's means over its slots, and the history of the batch's first episode: `reward` [slots], and
        `gain_db`, `battery` and `queue` [slots, K], the last two as they are after the slot.
    """
    handle.reset(place)
    scenario, queues, sums, history = traces.scenario, QueueTotals(), Measures({}, {}), []

    def policy(observations: Array) -> Array | Design:
        return decide(handle, scenario, observations, place._replace(slot=traces.taken - 1), kept)

    for index, (slot, _, settled) in enumerate(Rollout(traces).play(policy)):
        queues.add(slot.arrivals, settled)
        dropping = settled.dropped > FEASIBILITY_TOLERANCE * scenario.rate_thresholds
        measures = measure_slot(scenario, settled, dropping, settled.outage > FEASIBILITY_TOLERANCE)
        for totals, values in zip(sums, measures, strict=True):
            for name in values:
                totals[name] = totals.get(name, 0.0) + values[name]
        if place.start == 0 and index < HISTORY_SLOTS:
            gain_db = 10 * np.log10(np.maximum(squared(slot.channels[0]).mean((1, 2, 3)), 1e-30))
            history.append((settled.reward[0], gain_db, settled.battery[0].copy(), settled.queue[0].copy()))
    metrics, users = ({name: total / scenario.slots for name, total in totals.items()} for totals in sums)
    metrics["fairness"] = fairness(scenario, users["rates"])
    metrics |= queues.metrics(scenario.slots)
    metrics["outage_rate"] = metrics["harvest_shortfall"] / users_with(scenario.harvest_thresholds_w)
    return Measures(metrics, users), dict(zip(HISTORY_COLUMNS, map(np.array, zip(*history, strict=True)), strict=False))
