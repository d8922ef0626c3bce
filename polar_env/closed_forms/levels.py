"""The best splits and transmit power for given beam directions, under any objective."""

from typing import NamedTuple

from polar_env.arrays import PerDraw, PerUser, Real, at_least, beside, namespace, total
from polar_env.closed_forms.doubt import Doubt, expected_outcomes
from polar_env.closed_forms.split import SEARCH_ZOOMS, best_split, split_for_rate, split_kinks
from polar_env.closed_forms.zoom import best_of, zoomed
from polar_env.model.components import components_of
from polar_env.model.objectives import LEAST_POWER_SHARE
from polar_env.model.scenario import Scenario
from polar_env.model.score import penalized, rates_and_harvest

POWER_ZOOMS = 7
"""They find the power to 1e-5 dB, well within the tolerance of a threshold."""
COORDINATE_ROUNDS = 2


class Reception(NamedTuple):
    """What the users receive when `transmit_w` is sent."""

    signal_w: PerUser
    background_w: PerUser
    doubt: Doubt | None
    transmit_w: PerDraw

    @classmethod
    def at_full_power(
        cls, scenario: Scenario, signal_w: PerUser, background_w: PerUser, doubt: Doubt | None = None
    ) -> "Reception":
        """For the powers received when the whole budget is sent."""
        return cls(
            signal_w, background_w, doubt, scenario.max_power_w * namespace(signal_w).ones_like(signal_w[..., 0])
        )

    def scaled(self, scenario: Scenario, shares: PerDraw) -> "Reception":
        """With every beam's power multiplied by `shares`."""
        each, interference_w = shares[..., None], self.background_w - scenario.noise_w
        return Reception(
            self.signal_w * each, interference_w * each + scenario.noise_w, self.doubt, self.transmit_w * shares
        )

    def reward(self, scenario: Scenario, splits: PerUser) -> PerDraw:
        """The reward at these splits, with the penalties' means where there is doubt."""
        rates, harvested_w, *gaps = expected_outcomes(scenario, self.signal_w, self.background_w, splits, self.doubt)
        transmit_w = namespace(rates).broadcast_to(self.transmit_w, rates.shape[:-1])
        value = components_of(scenario).objective.tried(rates, harvested_w, transmit_w)
        return penalized(scenario, value, total(gaps[0]), total(gaps[1]))

    def best_splits(self, scenario: Scenario) -> PerUser:
        """The splits that maximise the reward."""
        objective, worth = components_of(scenario).objective, None
        terms = objective.terms
        if terms is not None and not objective.is_weighted_sum:
            cost = terms.fixed_cost + terms.cost_per_w * self.transmit_w[..., None]
            worth = terms.sum_weight * beside(scenario.rate_weights, cost) / cost
        splits = best_split(scenario, self.signal_w, self.background_w, worth, self.doubt)
        if terms is None:
            return self._one_at_a_time(scenario, splits)
        return self._levelled(scenario, splits) if terms.least_weight else splits

    def best_power_share(self, scenario: Scenario) -> PerDraw:
        """The share of `transmit_w`, down to the least that an action can send, that maximises the reward."""

        def reward(exponents: Real) -> PerDraw:
            lowered = self.scaled(scenario, LEAST_POWER_SHARE**exponents)
            return lowered.reward(scenario, lowered.best_splits(scenario))

        return LEAST_POWER_SHARE ** zoomed(reward, self.transmit_w, POWER_ZOOMS)

    def _levelled(self, scenario: Scenario, least_splits: PerUser) -> PerUser:
        """Raise the splits so that every user reaches a common R/w, and search for the best such level."""
        xp, weights = namespace(least_splits), beside(scenario.rate_weights, least_splits)
        counted = scenario.rate_weights.nonzero()[0]
        low, high = (
            xp.min(
                rates_and_harvest(scenario, self.signal_w, self.background_w, splits)[0][..., counted]
                / weights[counted],
                axis=-1,
            )
            for splits in (least_splits, 1.0)
        )

        def splits_at(steps: Real) -> PerUser:
            rates = (low + (high - low) * steps)[..., None] * weights
            return at_least(split_for_rate(scenario, self.signal_w, self.background_w, rates), least_splits)

        return splits_at(zoomed(lambda steps: self.reward(scenario, splits_at(steps)), low, SEARCH_ZOOMS + 1))

    def _one_at_a_time(self, scenario: Scenario, splits: PerUser) -> PerUser:
        """For an objective of unknown form: search each user's split on the reward itself, in turn."""
        xp, kinks = namespace(splits), split_kinks(scenario, self.signal_w, self.background_w)
        for user in list(range(scenario.num_users)) * COORDINATE_ROUNDS:
            chosen = xp.arange(scenario.num_users) == user

            def reward(own: Real, chosen: Real = chosen, others: PerUser = splits) -> PerDraw:
                return self.reward(scenario, xp.where(chosen, own[..., None], others))

            present = splits[..., user]
            candidates = [present, *(kink[..., user] for kink in kinks), zoomed(reward, present, SEARCH_ZOOMS)]
            splits = xp.where(chosen, best_of(reward, xp.stack(candidates))[..., None], splits)
        return splits
