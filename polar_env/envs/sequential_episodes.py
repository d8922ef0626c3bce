"""Episodes of many slots, as the sequential envs play them."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from polar_env.arrays import Actions, Array, PerDraw
from polar_env.data.rollout import Rollout
from polar_env.data.traces import Traces, checked_arrivals, episode_seeds
from polar_env.envs.episodes import Episodes, Rows, Share, rows_of
from polar_env.envs.info import Info, step_info
from polar_env.envs.quick_score import quick_score
from polar_env.envs.scene import SLOTS_SHOWN, History, Scene
from polar_env.errors import InputError
from polar_env.model.checks import checked_channels
from polar_env.model.dynamics import initial_storage
from polar_env.model.scenario import Scenario
from polar_env.model.score import Score


class SequentialEpisodes(Episodes):
    """`scenario.slots` slots each, with batteries and queues."""

    TRUNCATES = True
    GIVEN = ("channels", "arrivals")

    def __init__(self, scenario: Scenario, shares: Sequence[Share], given: Mapping[str, Array], single: bool) -> None:
        seeds = np.concatenate([episode_seeds(stream.rng, count) for stream, count in shares])
        self._traces = Traces(scenario, seeds, shares[0].stream.pool, **given)
        self._rows, self._count = 0 if single else slice(None), len(seeds)
        self._first_storage = initial_storage(scenario, () if single else (len(seeds),))
        self._rollout = Rollout(self._traces, self._first_storage, rows=self._rows, play=quick_score)
        self._outcomes: deque[Score] = deque(maxlen=SLOTS_SHOWN)
        self._next_slot()
        self._shown_channels = self.channels.copy()  # A view would keep its whole block of slots.
        self._actions: Actions | None = None

    @staticmethod
    def checked(scenario: Scenario, name: str, values: Any, batch: tuple[int, ...]) -> Array:
        check, slot_shape = checked_channels, scenario.channel_shape
        if name == "arrivals":
            check, slot_shape = checked_arrivals, (scenario.num_users,)  # type: ignore[assignment]
        shape = getattr(values, "shape", ())
        if shape[len(batch) + 1 :] == slot_shape and (slots := shape[len(batch)]) != scenario.slots:
            raise InputError(
                f"{name} has {slots} slots, not the scenario's {scenario.slots}; add the option 'slots': {slots}"
            )
        return check(values, (*batch, scenario.slots, *slot_shape))

    def step(self, scenario: Scenario, actions: Actions, rendered: bool) -> tuple[PerDraw, Info]:
        if self.redraw_from is not None:
            self._traces.redraw(episode_seeds(self.redraw_from.rng, self._count))
            self.redraw_from = None
        self._rollout.scenario = scenario
        outcome = self._rollout.step(actions)
        if rendered:
            self._shown_channels, self._actions = self.channels, actions.copy()
            self._outcomes.append(Score._make(np.copy(field) for field in outcome))
        self.over = self._traces.taken == self._traces.scenario.slots
        self._next_slot()
        info = step_info(scenario, outcome)
        info["battery"], info["queue"] = outcome.battery.copy(), outcome.queue
        info["outage"], info["dropped"] = outcome.outage, outcome.dropped
        return outcome.reward, info

    def first_info(self) -> Info:
        battery, queue = self._first_storage
        stored = {"battery": battery, "queue": queue, "outage": queue, "dropped": queue}
        return super().first_info() | {name: values.copy() for name, values in stored.items()}

    def scene(self, row: Rows) -> Scene:
        users = self._traces.scenario.num_users
        columns = [
            np.reshape([getattr(outcome, name)[row] for outcome in self._outcomes], (-1, users))
            for name in History._fields[1:]
        ]
        return Scene(
            self._shown_channels[row],
            rows_of(rows_of(self._traces.positions_m, self._rows), row),
            rows_of(self._actions, row),
            Score._make(field[row] for field in self._outcomes[-1]) if self._outcomes else None,
            History(self._traces.taken - len(self._outcomes), *columns),
        )

    def _next_slot(self) -> None:
        self.observations = self._rollout.observe()
        self.channels = self._rollout.slot.channels
