"""The settings of `unrolled-gnn`'s training."""

from agents.training.recipes import Count, Recipe
from polar_env import InputError, Scenario


def bytes_per_draw(scenario: Scenario) -> int:
    """About what the backward pass through one initialisation holds."""
    return 4096 * (scenario.num_users + 4) * (scenario.num_antennas + scenario.num_users + 8)


class UnrolledRecipe(Recipe):
    """The defaults suit fine-tuning."""

    iterations: Count = 500
    decay: bool = True
    validate_every: Count = 100
    spread: bool = False
    """Train over random scenarios, for weights that are to serve many."""

    def check(self, scenario: Scenario) -> None:
        if scenario.sequential:
            raise InputError(
                "unrolled-gnn decides each slot alone; train it on a one-step scenario, or train price-gnn"
            )
        if self.spread and scenario != Scenario():
            raise InputError("spread draws its own scenarios, so the scenario and its fields would have no effect")
        self.require_batch_fits(bytes_per_draw(scenario))
