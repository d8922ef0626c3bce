"""Training `price-gnn`: temporal-difference learning of the slopes of the value, from its own play."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from agents.planning.experience import Examples, experience
from agents.planning.features import Graph
from agents.planning.network import curve_numbers, initial_weights, price_logits
from agents.planning.price_gnn import NetworkPlanner, PriceGnnOptions, weights_in
from agents.planning.recipe import PriceRecipe, bytes_per_episode
from agents.planning.reserves import priced_sides
from agents.planning.spread import PRESETS, training_scenarios
from agents.training.gradient import GradientLearner
from agents.training.torch_state import group, grouped, load_weights
from agents.training.weights_file import Checkpoint
from polar_env import Scenario, budgets
from polar_env.arrays import Actions, Array, Observations
from polar_env.data.rollout import Rollout
from polar_env.data.sampler import generator
from polar_env.data.traces import Traces, episode_seeds
from polar_env.model.dynamics import Storage

STEPS = 32
"""Gradient steps in an iteration."""
SEGMENTS_IN_STEP, USERS_FROM_SEGMENT = 6, 384
"""A step takes about this many users' slots from each of this many segments."""
KEPT_SEGMENTS = 80


class PriceLearner(GradientLearner):
    """Plays episodes with the present prices, and fits the curves to what the reserves then proved to be worth.

    The curves are those of an endless episode, so it plays the stationary policy. Validation plays the agent itself.
    """

    fine_tunes = True
    recipe: PriceRecipe
    network: torch.nn.ParameterDict
    betas = (0.9, 0.99)
    max_gradient_norm = 5.0

    def bytes_per_draw(self, scenario: Scenario) -> int:
        return bytes_per_episode(Scenario.load("crowd") if self.recipe.spread else scenario)

    def build(self, start: Checkpoint | None) -> torch.nn.Module:
        self.details = {"input_scaling": "none: every feature is a ratio", "network_version": 1}
        self._replay: list[Examples] = []
        self._validated: NetworkPlanner | None = None
        weights = initial_weights(generator(self.recipe.seed, "training", 0))
        return torch.nn.ParameterDict({name: torch.tensor(array) for name, array in weights.items()})

    def begin_from(self, start: Checkpoint) -> None:
        load_weights(self.network, dict(weights_in(start)))

    def advance(self, iteration: int) -> tuple[float, int]:
        rng, rewards, used = generator(self.recipe.seed, "training", iteration), [], 0
        for scenario, count in self._batches(rng):
            pool: Any = self.pool
            rollout = Rollout(Traces(scenario, episode_seeds(rng, count), pool), _random_storage(scenario, count, rng))
            planner = self._planner(scenario, drift_weight=0.0, stationary=bool(priced_sides(scenario).any()))
            for examples, reward in experience(planner, rollout):
                self._remember(examples)
                rewards.append(reward)
            used += count
        self._rng = rng
        is_finite = all(self.ascend(self.objective(iteration)[0], iteration) for _ in range(STEPS))
        return (float(np.mean(rewards)), used) if is_finite else (math.nan, 0)

    def _batches(self, rng: np.random.Generator) -> Iterator[tuple[Scenario, int]]:
        """Each scenario of an iteration, and its number of episodes: fewer where there are many users."""
        if not self.recipe.spread:
            yield self.scenario, self.recipe.batch_size
            return
        for scenario in training_scenarios(rng):
            yield scenario, math.ceil(self.recipe.batch_size * min(1, 3 / scenario.num_users))

    def _planner(self, scenario: Scenario, **options: Any) -> NetworkPlanner:
        return NetworkPlanner(scenario, PriceGnnOptions(threads=torch.get_num_threads(), **options), self.weights())

    def _remember(self, examples: Examples) -> None:
        self._replay = [*self._replay[1 - KEPT_SEGMENTS :], examples]
        while (
            len(self._replay) > 1 and sum(part.nbytes for each in self._replay for part in each) > budgets.REPLAY_BUFFER
        ):
            del self._replay[0]

    def objective(self, iteration: int) -> tuple[torch.Tensor, float]:
        """Minus the cross-entropy between prices and targets, which is least where a price is its target's mean."""
        weights, losses = dict(self.network.items()), []
        for index in self._rng.integers(len(self._replay), size=SEGMENTS_IN_STEP):
            *by_slot, offsets, importance = self._replay[index]
            rows = self._rng.integers(len(by_slot[0]), size=math.ceil(USERS_FROM_SEGMENT / importance.shape[1]))
            parts = *(part[rows] for part in by_slot), offsets, importance
            batch = Examples(*(torch.from_numpy(part).to(self.device, torch.float32) for part in parts))
            logits = price_logits(curve_numbers(weights, Graph(*batch[:3])), batch.fills) + batch.offsets
            losses.append(binary_cross_entropy_with_logits(logits, batch.targets, batch.importance))
        return -torch.stack(losses).mean(), math.nan

    def reset(self) -> None:
        self._validated = None

    def act(self, scenario: Scenario, observations: Observations) -> Actions:
        self._validated = self._validated or self._planner(scenario)
        return self._validated.act(observations)

    def validation_scenarios(self, scenario: Scenario) -> list[Scenario]:
        return [Scenario.load(name) for name in PRESETS] if self.recipe.spread else [scenario]

    def state(self) -> dict[str, Array]:
        return super().state() | grouped(**{f"replay{i}": each._asdict() for i, each in enumerate(self._replay)})

    def restore(self, state: dict[str, Array]) -> None:
        super().restore(state)
        self._replay = [Examples(**found) for i in range(KEPT_SEGMENTS) if (found := group(state, f"replay{i}"))]


def _random_storage(scenario: Scenario, count: int, rng: np.random.Generator) -> Storage:
    """Episodes begin anywhere, so that the whole of each curve is learned."""
    batteries, queues = rng.random((2, count, scenario.num_users))
    return Storage(batteries * scenario.battery_slots, queues**3 * scenario.buffer_slots * scenario.rate_thresholds)
