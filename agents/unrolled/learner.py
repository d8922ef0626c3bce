"""Training `unrolled-gnn`."""

import math

import torch

from agents.optimiser.rounds import MERIT, Trace
from agents.optimiser.search import Search, initial_steps, new_trace
from agents.training.gradient import GradientLearner
from agents.training.spread import draw_scenario, validation_spread
from agents.training.torch_state import group, load_weights
from agents.training.weights_file import Checkpoint
from agents.unrolled.agent import UnrolledOptions, UnrolledSolver, effort_of, weights_in
from agents.unrolled.losses import guide_loss, initial_rewards, initialisation_gain
from agents.unrolled.network import (
    PHASE_WEIGHTS,
    guide_of,
    initial_weights,
    is_version_1,
    migrated,
    phase_rule_of,
    rule_of,
)
from agents.unrolled.recipe import UnrolledRecipe, bytes_per_draw
from polar_env import Scenario, channels_from_observation
from polar_env.arrays import Actions, Array, Observations
from polar_env.data.sampler import ChannelSampler, Pool, generator
from polar_env.model.equivalent import equivalent_problem

STEPS_A_ROUND, LEAST_ROUNDS, MOST_ROUNDS = 100, 2, 8
"""Training runs as many rounds as the agent could afford, whatever the guide expects of them."""
PHASE_EVERY, PHASE_RATE = 4, 0.25
"""The phase rule learns at every fourth iteration, at this share of the rate: its gradient is dear, and less noisy."""


class UnrolledLearner(GradientLearner):
    fine_tunes = True
    recipe: UnrolledRecipe
    network: torch.nn.ParameterDict
    betas = (0.9, 0.99)
    max_gradient_norm = 5.0

    def __init__(
        self, scenario: Scenario, recipe: UnrolledRecipe, device: str, pool: Pool | None, start: Checkpoint | None
    ) -> None:
        super().__init__(scenario, recipe, device, pool, start)
        of_guide = [weight for name, weight in self.network.items() if name not in PHASE_WEIGHTS]
        groups = [{"params": of_guide}, {"params": [self.network[name] for name in PHASE_WEIGHTS]}]
        self.optimiser = torch.optim.Adam(groups, betas=self.betas)

    def bytes_per_draw(self, scenario: Scenario) -> int:
        return bytes_per_draw(scenario)

    def build(self, start: Checkpoint | None) -> torch.nn.Module:
        self.details = {"input_scaling": "none: every feature is a ratio", "network_version": 2}
        weights = initial_weights(generator(self.recipe.seed, "training", 0))
        return torch.nn.ParameterDict({name: torch.tensor(array) for name, array in weights.items()})

    def begin_from(self, start: Checkpoint) -> None:
        load_weights(self.network, weights_in(start, self.scenario))

    def restore(self, state: dict[str, Array]) -> None:
        """A version 1 run goes on from its initialisation, with Adam's moments begun afresh."""
        if is_version_1(stored := group(state, "network")):
            load_weights(self.network, migrated(stored, self.weights()))
        else:
            super().restore(state)

    def objective(self, iteration: int) -> tuple[torch.Tensor, float]:
        rng, count = generator(self.recipe.seed, "training", iteration, 1), self.recipe.batch_size
        scenario = draw_scenario(rng) if self.recipe.spread else self.scenario
        draws = ChannelSampler(scenario, generator(self.recipe.seed, "training", iteration), self.pool).draw(count)
        problem = equivalent_problem(scenario)
        channels, error = problem.posterior(channels_from_observation(scenario, draws.observations.astype(float)))
        scenario = problem.scenario

        effort = effort_of(scenario)
        rounds = min(max(round(effort.most_steps / STEPS_A_ROUND), LEAST_ROUNDS), MOST_ROUNDS)
        effort = effort._replace(least_rounds=rounds, most_rounds=rounds, most_steps=math.inf)
        steps = initial_steps(scenario)
        search = Search(scenario, rule_of(self.weights(), scenario, steps), effort, int(rng.integers(2**63)), threads=1)
        trace = new_trace(scenario.num_users, count, rounds)
        for i in range(count):  # Each draw makes its own random choices, so that their effects can be told apart.
            search.randoms = search.randoms._replace(thresholds=rng.logistic(size=search.randoms.thresholds.shape))
            own = slice(i, i + 1)
            search.solve(
                channels[own], None, None if error is None else error[own], trace=Trace(*(x[own] for x in trace))
            )

        weights = dict(self.network.items())
        objective = -guide_loss(guide_of(weights), trace, search.effort.starts > 1)
        if iteration % PHASE_EVERY == 1:
            offsets = rng.uniform(0, 2 * math.pi, (count, scenario.num_users)) * (rng.random((count, 1)) < 0.75)
            batch, phase_rule = search.scaling.batch(channels, None, error), phase_rule_of(weights, scenario, steps)
            value, paid = initial_rewards(search.scaling, batch, phase_rule, offsets, error is not None)
            objective = objective + initialisation_gain(phase_rule, value - paid)
            self.optimiser.param_groups[1]["lr"] = PHASE_RATE * self.recipe.rate_at(iteration)
        return objective, float(trace.results[:, :, MERIT].max((1, 2, 3)).mean())

    def act(self, scenario: Scenario, observations: Observations) -> Actions:
        return UnrolledSolver(scenario, UnrolledOptions(threads=1), self.weights()).act(observations)

    def validation_scenarios(self, scenario: Scenario) -> list[Scenario]:
        return validation_spread() if self.recipe.spread else [scenario]
