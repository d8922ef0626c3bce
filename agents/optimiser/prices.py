"""What one more watt is worth to each user: the gradient of the reward at the best split."""

from typing import NamedTuple

from polar_env import Scenario
from polar_env.arrays import TINY, Array, at_least, at_most, clip, constant, total
from polar_env.closed_forms.split import best_split, needed_input_w, rate_slopes
from polar_env.model.components import components_of
from polar_env.model.score import penalized, rates_and_harvest, shortfalls


class Reception(NamedTuple):
    """What the users receive, and what it gives them at their best splits. Fields are [..., K]."""

    signal_w: Array
    background_w: Array
    splits: Array
    rates: Array
    rate_gaps: Array
    harvest_gaps: Array
    reward: Array
    """Summed over the users, [...]."""

    @classmethod
    def of(cls, scenario: Scenario, signal_w: Array, background_w: Array) -> "Reception":
        splits = best_split(scenario, signal_w, background_w)
        rates, harvested_w = rates_and_harvest(scenario, signal_w, background_w, splits)
        gaps = shortfalls(scenario, rates, harvested_w)
        return cls(signal_w, background_w, splits, rates, *gaps, total(penalized(scenario, rates, *gaps)))


class Worths(NamedTuple):
    signal: Array
    interference: Array
    """Negative where it harms decoding more than it helps harvesting."""
    urgent_signal: Array
    """The signal's worth if the rate were below its threshold."""


def input_price(scenario: Scenario) -> float:
    """The harvesting penalty for each watt of input that is missing, on average up to the threshold."""
    return scenario.harvest_penalty / needed_input_w(scenario)


def worths(scenario: Scenario, reception: Reception, sharpness: float = 1.0) -> Worths:
    """The worths, with the constraints' multipliers that each split implies.

    A multiplier rises to its penalty over a band of shortfall, which keeps an iteration continuous. At a
    `sharpness` of 1 the bands are 4% of the harvesting threshold and 1/7 bit/s/Hz; they narrow in proportion.
    """
    signal_w, background_w, splits, _, rate_gaps, harvest_gaps, _ = reception
    by_signal, by_background, by_split = rate_slopes(scenario, signal_w, background_w, splits)
    received_w, harvested, heaviest = signal_w + background_w, 1.0 - splits, 1.0 + scenario.rate_penalty
    by_input, price, harvester = by_split / received_w + TINY, input_price(scenario), components_of(scenario).harvester
    if not harvester.is_linear:  # The curve's own slope, by a short difference.
        input_w, step_w = constant(harvested * received_w), 1e-6 * constant(received_w)
        slope = (harvester.output_w(input_w + step_w) - harvester.output_w(input_w)) / step_w
        price = slope * (scenario.harvest_penalty / scenario.harvest_threshold_w)
    least = price * at_most(constant(harvest_gaps) * (25 * sharpness), 1.0)
    rate_weight = 1.0 + constant(rate_gaps) * (7 * sharpness * scenario.rate_penalty)
    rate_weight = at_most(at_least(rate_weight, least / by_input * (splits > 0)), heaviest)
    stored = clip(rate_weight * by_input, least, price) * harvested
    return Worths(
        rate_weight * by_signal + stored + TINY,
        rate_weight * by_background + stored,
        heaviest * by_signal + at_most(heaviest * by_input, price) * harvested,
    )
