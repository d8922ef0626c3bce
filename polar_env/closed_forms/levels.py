"""The best splits and transmit power for given beam directions, under any objective."""

from typing import NamedTuple

from polar_env.arrays import PerDraw, PerUser, Real, namespace
from polar_env.closed_forms.estimation_error import Deviations, expected_reward
from polar_env.closed_forms.split import joint_splits
from polar_env.closed_forms.zoom import zoomed
from polar_env.model.objectives import LEAST_POWER_SHARE
from polar_env.model.scenario import Scenario

POWER_ZOOMS = 7
"""They find the power to 1e-5 dB, well within the tolerance of a threshold."""


class ReceivedPowers(NamedTuple):
    """What the users receive when `transmit_w` is sent."""

    signal_w: PerUser
    interference_noise_w: PerUser
    deviations: Deviations | None
    transmit_w: PerDraw

    @classmethod
    def at_full_power(
        cls, scenario: Scenario, signal_w: PerUser, interference_noise_w: PerUser, deviations: Deviations | None = None
    ) -> "ReceivedPowers":
        """For the powers received when the whole budget is sent."""
        return cls(
            signal_w,
            interference_noise_w,
            deviations,
            scenario.max_power_w * namespace(signal_w).ones_like(signal_w[..., 0]),
        )

    def scaled(self, scenario: Scenario, shares: PerDraw) -> "ReceivedPowers":
        """With every beam's power multiplied by `shares`."""
        each, interference_w = shares[..., None], self.interference_noise_w - scenario.noise_w
        return ReceivedPowers(
            self.signal_w * each, interference_w * each + scenario.noise_w, self.deviations, self.transmit_w * shares
        )

    def reward(self, scenario: Scenario, splits: PerUser) -> PerDraw:
        """The reward at these splits, with the penalties' means under an estimation error."""
        return expected_reward(scenario, *self, splits)

    def best_splits(self, scenario: Scenario) -> PerUser:
        """The splits that maximise the reward."""
        return joint_splits(scenario, *self)

    def best_power_share(self, scenario: Scenario) -> PerDraw:
        """The share of `transmit_w`, down to the least that an action can send, that maximises the reward."""

        def reward(exponents: Real) -> PerDraw:
            lowered = self.scaled(scenario, LEAST_POWER_SHARE**exponents)
            return lowered.reward(scenario, lowered.best_splits(scenario))

        return LEAST_POWER_SHARE ** zoomed(reward, self.transmit_w, POWER_ZOOMS)
