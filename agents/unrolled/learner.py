"""Training `unrolled-gnn` on the reward of its layers."""

from functools import partial

import numpy as np
import torch

from agents.optimiser.iteration import Point, Problem, State, realise
from agents.optimiser.starts import first_state, variations
from agents.training.checkpoint import Checkpoint
from agents.training.gradient import GradientLearner
from agents.training.recipes import UnrolledRecipe
from agents.training.spread import draw_scenario
from agents.unrolled.agent import UnrolledOptions, UnrolledSolver, is_roomy
from agents.unrolled.steering import LearnedRule, initial_parameters
from polar_env import PRESETS, Scenario, channels_from_observation, score_design
from polar_env.arrays import Array
from polar_env.closed_forms.beams import complete
from polar_env.data.sampler import generator
from polar_env.model.score import quantized

DEEP_SHARE = 0.3
"""This share of steps first runs some layers without gradients, so that the late layers learn to settle."""
MOST_SKIPPED = 24
LAYERS = 9
GRADIENT_CAP = 2
"""In multiples of the batch's median."""


class UnrolledLearner(GradientLearner):
    recipe_class = UnrolledRecipe
    fine_tunes = True
    recipe: UnrolledRecipe
    network: torch.nn.ParameterDict
    betas = (0.9, 0.99)
    max_gradient_norm = 0.3

    def bytes_per_draw(self, scenario: Scenario) -> int:
        return 4096 * (scenario.num_users + 4) * (scenario.num_antennas + scenario.num_users + 8)

    def build(self, start: Checkpoint | None) -> torch.nn.Module:
        self.details = {"input_scaling": "none: every feature is a ratio"}
        parameters = initial_parameters(generator(self.recipe.seed, "training", 0))
        return torch.nn.ParameterDict({name: torch.tensor(array) for name, array in parameters.items()})

    def objective(self, iteration: int) -> tuple[torch.Tensor, float]:
        rng = generator(self.recipe.seed, "training", iteration, 1)
        scenario = draw_scenario(rng) if self.recipe.spread else self.scenario
        truth, observations = self.batch(scenario, iteration)
        rule = LearnedRule(dict(self.network.items()))
        problem = rule.problem(scenario, channels_from_observation(scenario, observations.double()))
        skipped = int(rng.integers(4, MOST_SKIPPED)) if rng.random() < DEEP_SHARE else 0
        emphasis = np.arange(1, LAYERS + 1) ** 2.0
        starts = rng.integers(0, 64, len(truth)) * (np.arange(len(truth)) % 2)
        if is_roomy(scenario) and scenario.channel == "depolarized" and not skipped:
            emphasis, starts = np.array([8.0, 1.0, 1.0]), 0 * starts  # These mostly stop at the first layer.
        with torch.set_grad_enabled(not skipped):
            state, memory = rule.begin(
                problem, first_state(problem, variations(scenario.num_users, 64, iteration)[:, starts])
            )
        rewards, depth = [], skipped + len(emphasis)
        for layer in range(depth):
            with torch.set_grad_enabled(layer >= skipped):
                _cap_gradients(state)
                point = realise(problem, state)
                if layer >= skipped:
                    rewards.append(_true_reward(problem, state, point, truth).mean())
                if layer + 1 < depth:
                    state, memory = rule.steer(problem, state, point, memory, layer)
        objective = torch.stack(rewards) @ rewards[0].new_tensor(emphasis / emphasis.sum()) / scenario.num_users
        return objective, rewards[-1].item()

    def act(self, scenario: Scenario, observations: Array) -> Array:
        return UnrolledSolver(scenario, UnrolledOptions(), self.weights()).act(observations)

    def validation_scenarios(self, scenario: Scenario) -> list[Scenario]:
        return [Scenario.load(name) for name in PRESETS] if self.recipe.spread else [scenario]


def _true_reward(problem: Problem, state: State, point: Point, truth: torch.Tensor) -> torch.Tensor:
    """A layer's reward on the true channels, which differs from its own only under an estimation error."""
    scenario, rows = problem.scenario, point.parts[0]
    if scenario.estimation_nmse_db is None:
        return point.reception.reward
    differences = quantized(scenario, state.differences)
    design = complete(scenario, rows, differences, point.family.directions(rows), point.powers + 1e-12, problem.leak_w)
    return score_design(scenario, truth.to(rows.dtype), design).reward


def _cap_gradients(state: State) -> None:
    """Cap each draw's gradient at this layer, so that a few draws near a cliff cannot drown the rest."""

    def cap(gradient: torch.Tensor | None, unit: torch.Tensor | float) -> torch.Tensor | None:
        if gradient is None:
            return None
        gradient = gradient.nan_to_num(0.0, 0.0, 0.0)
        sizes = (gradient * unit).norm(dim=1, keepdim=True)
        typical = sizes[sizes > 0].median().nan_to_num()
        return gradient * (GRADIENT_CAP * typical / (sizes + 1e-300)).clamp(max=1)

    for name, field in state._asdict().items():
        if field.requires_grad:
            field.register_hook(partial(cap, unit=field.detach() if name in ("weights", "shares") else 1.0))
