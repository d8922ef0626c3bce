"""The settings of `price-gnn`'s training."""

from agents.planning.features import USER_FEATURES
from agents.planning.reserves import priced_sides
from agents.training.recipes import Count, Rate, Recipe
from polar_env import InputError, Scenario

SEGMENT_SLOTS = 64
"""The slots that are held at once."""


def bytes_per_episode(scenario: Scenario) -> int:
    """What one episode needs: a segment's features and its multipliers' equations, and a slot's channels."""
    users = scenario.num_users
    return SEGMENT_SLOTS * users * (16 * USER_FEATURES + 320 * users) + 1024 * users * scenario.num_antennas


class PriceRecipe(Recipe):
    """The defaults suit fine-tuning. An iteration plays `batch_size` episodes, and then takes gradient steps."""

    iterations: Count = 60
    batch_size: Count = 16
    learning_rate: Rate = 1e-3
    decay: bool = True
    validate_every: Count = 20
    validation_episodes: Count = 32
    spread: bool = False
    """price-gnn: train over the spread of sequential scenarios that the shipped weights serve."""

    def check(self, scenario: Scenario) -> None:
        self.require_batch_fits(bytes_per_episode(Scenario.load("crowd") if self.spread else scenario))
        if not (self.spread or priced_sides(scenario).any()):
            raise InputError(
                "price-gnn has nothing to learn: the scenario has no battery or buffer that averts a penalty; "
                "choose one that has, such as --scenario office, or pass --spread"
            )
