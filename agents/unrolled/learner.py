"""Training `unrolled-gnn`."""

import math

import torch

from agents.optimiser.rounds import MERIT
from agents.optimiser.search import Search, new_trace
from agents.training.gradient import GradientLearner
from agents.training.spread import draw_scenario, validation_spread
from agents.training.torch_state import group, load_weights
from agents.training.weights_file import Checkpoint
from agents.unrolled.agent import UnrolledOptions, UnrolledSolver, effort_of, weights_in
from agents.unrolled.losses import guide_loss, opened_rewards, opening_gain
from agents.unrolled.network import guide_of, initial_weights, is_version_1, migrated, rule_of, steering_of
from agents.unrolled.recipe import UnrolledRecipe, bytes_per_draw
from polar_env import Scenario, channels_from_observation
from polar_env.arrays import Actions, Array, Observations
from polar_env.data.sampler import ChannelSampler, generator
from polar_env.model.estimation import posterior

ROUNDS = 4
"""That the search runs on each training draw, whatever the guide expects of them."""
OPENING_WEIGHT = 10.0


class UnrolledLearner(GradientLearner):
    fine_tunes = True
    recipe: UnrolledRecipe
    network: torch.nn.ParameterDict
    betas = (0.9, 0.99)
    max_gradient_norm = 1.0

    def bytes_per_draw(self, scenario: Scenario) -> int:
        return bytes_per_draw(scenario)

    def build(self, start: Checkpoint | None) -> torch.nn.Module:
        self.details = {"input_scaling": "none: every feature is a ratio", "network_version": 2}
        weights = initial_weights(generator(self.recipe.seed, "training", 0))
        return torch.nn.ParameterDict({name: torch.tensor(array) for name, array in weights.items()})

    def begin_from(self, start: Checkpoint) -> None:
        load_weights(self.network, weights_in(start, self.scenario))

    def restore(self, state: dict[str, Array]) -> None:
        """A version 1 run goes on from its opening, with Adam's moments begun afresh."""
        if is_version_1(stored := group(state, "network")):
            load_weights(self.network, migrated(stored, self.weights()))
        else:
            super().restore(state)

    def objective(self, iteration: int) -> tuple[torch.Tensor, float]:
        rng, count = generator(self.recipe.seed, "training", iteration, 1), self.recipe.batch_size
        scenario = draw_scenario(rng) if self.recipe.spread else self.scenario
        draws = ChannelSampler(scenario, generator(self.recipe.seed, "training", iteration), self.pool).draw(count)
        channels, variance = posterior(scenario, channels_from_observation(scenario, draws.observations.astype(float)))
        error = None if scenario.estimation_nmse_db is None else variance

        effort = effort_of(scenario)._replace(least_rounds=ROUNDS, most_rounds=ROUNDS, most_steps=math.inf)
        search = Search(scenario, rule_of(self.weights(), scenario), effort, int(rng.integers(2**63)), threads=1)
        trace = new_trace(scenario.num_users, count, ROUNDS)
        search.solve(channels, error=error, trace=trace)

        weights = dict(self.network.items())
        offsets = rng.uniform(0, 2 * math.pi, (count, scenario.num_users)) * (rng.random((count, 1)) < 0.75)
        batch = search.posing.batch(channels, None, error)
        value, paid = opened_rewards(search.posing, batch, steering_of(weights, scenario), offsets, error is not None)
        objective = OPENING_WEIGHT * opening_gain(value, paid) - guide_loss(
            guide_of(weights), trace, search.effort.starts > 1
        )
        return objective, float(trace.results[:, :, MERIT].max((1, 2, 3)).mean())

    def act(self, scenario: Scenario, observations: Observations) -> Actions:
        return UnrolledSolver(scenario, UnrolledOptions(threads=1), self.weights()).act(observations)

    def validation_scenarios(self, scenario: Scenario) -> list[Scenario]:
        return validation_spread() if self.recipe.spread else [scenario]
