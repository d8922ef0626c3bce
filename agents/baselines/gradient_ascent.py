"""`gradient-ascent`: Adam on the differentiable score, from several starts.

It holds no formula for rates, harvested powers or limits, so it follows any change to the model. It only chooses
variables in which the score is easy to ascend.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from pydantic import Field

from agents.estimators.estimate import Estimate
from agents.estimators.solver import EstimatingSolver, EstimatorOptions
from polar_env import Design, Scenario, Score, action_from_design, budgets, design_from_action, score
from polar_env.allocator import ARRAYS_A_STEP, keep_freed_blocks
from polar_env.arrays import Channels, at_most, squared
from polar_env.closed_forms.beams import mixing_matrix, with_powers
from polar_env.data.sampler import generator
from polar_env.model.checks import checked
from polar_env.model.encoding import action_layout
from polar_env.model.link import effective_channels
from polar_env.model.objectives import LEAST_POWER_SHARE
from polar_env.model.score import penalized, shortfalls


class Variables(NamedTuple):
    """What Adam moves: tensors [draws, starts, ...].

    With the scaled rows hᴴ in X and Γ = XXᴴ, the beams point along the columns of F + Xᴴ(D + Γ)⁻¹(T - XF). For a
    small D the users then receive T whatever the phases are, so moving a phase does not spoil a null.
    """

    phases: Any
    loading: Any
    """The logarithm of D's diagonal."""
    targets: Any
    """T."""
    free: Any
    """Fᵀ, which reaches the beams that are outside the channels' span."""
    powers: Any
    """The logarithms of the beams' relative powers."""
    harvest: Any
    """The logarithm of (1 - ζ)/ζ times all that a user receives, so that its harvest changes little with the beams."""
    saving: Any
    """From 0 to 1, how far the power is lowered, where the action sets it."""


STEP_SIZES = Variables(phases=1.0, loading=0.4, targets=0.03, free=0.003, powers=0.2, harvest=0.5, saving=0.02)
STAGES = ((1.0, 0.25, 1.0, 0.15), (0.125, 0.75, 0.4, 0.003))
"""The share of the starts that go on, the share of the iterations, and the first and last factor on the steps."""
REFINING = (1.0, 0.1, 0.003)
LOADING, SMOOTHING = 0.05, 0.35
"""The first D, and the shortfall below which a penalty is first made quadratic. That width shrinks with the steps."""
MARGIN = 6e-4
"""The best point of a rounded penalty lies a little short of its threshold, so the aim is this share above it."""
ERRORS, JUDGING_ROUNDS = 4, 32
"""Under an estimation error, the errors sampled for a step, and how many times as many are sampled to rank starts."""
_FLOOR = 1e-30


class GradientAscentOptions(EstimatorOptions):
    starts: Annotated[int, Field(ge=1, le=1024)] = 32
    """The random starts for each draw. The best eighth of them are finished."""
    iterations: Annotated[int, Field(ge=1, le=100_000)] = 500
    """Adam's steps."""


class GradientAscent(EstimatingSolver):
    """Maximises the score of any scenario, or its mean over what the true channel may be."""

    options_class = GradientAscentOptions

    def __init__(self, scenario: Scenario, options: GradientAscentOptions) -> None:
        super().__init__(scenario, options)
        self.options, self.layout = options, action_layout(scenario)
        keep_freed_blocks(ARRAYS_A_STEP * budgets.WORKING)
        self.noisy = scenario.observes_estimate

    def bytes_per_draw(self) -> int:
        users, antennas = self.layout.beam_shape
        return 64 * self.options.starts * (ERRORS if self.noisy else 1) * users * max(antennas, users)

    def solve(self, channels: Channels) -> Design:
        estimate, rng = self._tensors(channels), generator(self.options.seed, "agent")
        starts, users = self.options.starts, self.scenario.num_users
        # Every other start has interference, since where power is short the best beams each feed several harvesters.
        crossing = rng.normal(size=(starts, users, users, 2)) @ [1, 1j] * (np.arange(starts) % 2)[:, None, None]
        first = Variables(
            phases=rng.uniform(0, 2 * math.pi, (starts, *self.layout.phase_shape)),
            loading=rng.normal(math.log(LOADING), 1, (starts, users)),
            targets=np.eye(users) + 0.4 * crossing,
            free=np.zeros((starts, *self.layout.beam_shape), complex),
            powers=rng.normal(0, 0.5, (starts, users)),
            harvest=np.zeros((starts, users)),
            saving=np.full(starts, 0.05),
        )
        found = Variables(*(torch.tensor(each[None].repeat(len(channels), 0)) for each in first))
        found = found._replace(harvest=self._beams(estimate, found)[1])
        for kept, *schedule in STAGES:
            found = self._ascend(estimate, self._best(estimate, found, math.ceil(kept * starts)), *schedule)
        return self._design(estimate, self._best(estimate, found, 1))

    def refine(self, channels: Channels, designs: Design) -> Design:
        """Improve one NumPy design for each draw. One that breaks the scenario's limits is scaled, as an action is.

        On a known channel the result earns no less than the design's own action, to within rounding.
        """
        estimate, layout = self._tensors(channels), self.layout

        def tensor(name: str, shape: tuple[int, ...], kinds: str = "fiu") -> Any:
            part = checked(f"the designs' {name}", getattr(designs, name), (len(channels), *shape), kinds)
            return torch.tensor(part[:, None].astype(complex if "c" in kinds else float))

        beams, phases = tensor("beams", layout.beam_shape, "fiuc"), tensor("phases", layout.phase_shape)
        splits = tensor("splits", (self.scenario.num_users,))
        powers: Any = squared(beams).sum(-1) / self.scenario.max_power_w + _FLOOR
        free: Any = with_powers(beams, 1.0)
        found = Variables(
            phases=phases,
            loading=torch.full_like(splits, math.log(LOADING)),
            targets=self._rows(estimate, phases) @ free.mT,
            free=free,
            powers=powers.log(),
            harvest=None,
            saving=(powers.sum(-1).log() / math.log(LEAST_POWER_SHARE)).clamp(0, 1),
        )
        found = found._replace(harvest=self._beams(estimate, found)[1] - splits.logit(1e-9))
        ascended = self._ascend(estimate, found, *REFINING)
        both = Variables(*(torch.cat(pair, 1) for pair in zip(found, ascended, strict=True)))
        return self._design(estimate, self._best(estimate, both, 1))

    def _tensors(self, channels: Channels) -> Estimate:
        """The estimate, with an axis for the starts."""
        found = self.estimate(channels)
        parts: Any = [torch.tensor(each[:, None]) for each in (found.mean, found.single_variance) if each is not None]
        return Estimate(*parts)

    def _rows(self, estimate: Estimate, phases: Any) -> Any:
        """X, with each row scaled to a norm near 1."""
        gains = squared(estimate.mean).sum((-3, -2, -1))[..., None] / 2
        return effective_channels(self.scenario, estimate.mean, phases).conj() / (gains + (gains == 0)) ** 0.5

    def _beams(self, estimate: Estimate, at: Variables) -> tuple[Any, Any]:
        """The beams, for a budget of 1, and the logarithm of all that each row receives of them."""
        rows, weights = self._rows(estimate, at.phases), (-at.loading).exp()
        mixed = mixing_matrix(rows @ rows.mH, weights) @ (weights[..., None] * (at.targets - rows @ at.free.mT))
        share = LEAST_POWER_SHARE ** at.saving[..., None] if self.layout.sets_power else 1.0
        beams = with_powers(at.free + mixed.mT @ rows.conj(), share * at.powers.softmax(-1))
        return beams, (squared(rows @ beams.mT).sum(-1) + _FLOOR).log()

    def _actions(self, estimate: Estimate, at: Variables) -> Any:
        beams, received = self._beams(estimate, at)
        design = Design(beams * self.scenario.max_power_w**0.5, at.phases, (received - at.harvest).sigmoid())
        return action_from_design(design, self.scenario)

    def _design(self, estimate: Estimate, at: Variables) -> Design:
        return design_from_action(self.scenario, self._actions(estimate, at)[:, 0].double().numpy())

    def _score(self, estimate: Estimate, actions: Any, rng: np.random.Generator) -> Score:
        """The score [samples, draws, starts]. Every draw meets the same sampled errors, at its own scale."""
        mean, variance, _ = estimate
        if variance is None:
            return score(self.scenario, mean[None], actions)
        errors = torch.tensor(rng.normal(size=(ERRORS, 1, 1, *self.scenario.channel_shape, 2)) @ [1, 1j])
        return score(self.scenario, mean + (variance[..., None, None, None] / 2) ** 0.5 * errors, actions)

    def _best(self, estimate: Estimate, at: Variables, count: int) -> Variables:
        """Each draw's best starts."""
        actions, rng = self._actions(estimate, at), generator(self.options.seed, "agent", 1)
        rounds = range(JUDGING_ROUNDS if self.noisy else 1)
        rewards: Any = sum(self._score(estimate, actions, rng).reward.mean(0) for _ in rounds)
        order = rewards.argsort(dim=1, descending=True, stable=True)
        return Variables(*(each[torch.arange(len(order))[:, None], order[:, :count]] for each in at))

    def _smoothed(self, outcome: Score, width: float) -> Any:
        """The reward with each penalty's hinge rounded off, since Adam zigzags along a sharp one."""
        aimed = shortfalls(self.scenario, (1 - MARGIN) * outcome.rates, (1 - MARGIN) * outcome.harvested_w)
        rounded = ((gaps - at_most(gaps, width) + at_most(gaps, width) ** 2 / (2 * width)).sum(-1) for gaps in aimed)
        unpenalized = penalized(self.scenario, outcome.reward, -outcome.rate_shortfall, -outcome.harvest_shortfall)
        return penalized(self.scenario, unpenalized, *rounded)

    @torch.inference_mode(False)
    @torch.enable_grad()
    def _ascend(self, estimate: Estimate, start: Variables, share: float, first: float, last: float) -> Variables:
        """The best point that each start passes; or its last, where rewards are only samples."""
        best, most = Variables(*(each.clone() for each in start)), torch.tensor(-math.inf)
        at, rng = (
            Variables(*(each.clone().requires_grad_() for each in start)),
            generator(self.options.seed, "agent", 2),
        )
        adam = torch.optim.Adam([{"params": each} for each in at], betas=(0.87, 0.95), eps=1e-6, maximize=True)
        for factor in np.geomspace(first, last, math.ceil(share * self.options.iterations)).tolist():
            outcome = self._score(estimate, self._actions(estimate, at), rng)
            adam.zero_grad()
            self._smoothed(outcome, SMOOTHING * factor).mean(0).sum().backward()
            with torch.no_grad():
                rewards = self._smoothed(outcome, _FLOOR)[0]
                better = (rewards > most) | self.noisy
                most = torch.where(better, rewards, most)
                for group, size, kept, each in zip(adam.param_groups, STEP_SIZES, best, at, strict=True):
                    group["lr"], kept[better] = factor * size, each[better]
                adam.step()
                at.saving.clamp_(1e-6, 1 - 1e-6)
        return best
