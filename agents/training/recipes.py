"""The settings of each kind of training. They import no torch, so the command line can list them at once."""

from typing import Annotated, Any, Literal

from pydantic import Field

from polar_env import InputError, Scenario, budgets
from polar_env.settings import Seed, Settings

Count = Annotated[int, Field(ge=1)]
Rate = Annotated[float, Field(gt=0)]


class Recipe(Settings):
    """What every training is told; the defaults are Table I's. A learner's own settings go in a subclass.

    >>> Recipe(iterations=4, decay=True).rate_at(3)
    0.0005
    """

    iterations: Count = 2000
    """Gradient steps; for RL, rounds of collecting episodes and learning from them."""
    batch_size: Count = 32
    """Draws in a gradient step."""
    learning_rate: Rate = 1e-3
    """Adam's rate."""
    decay: bool = False
    """Let the rate fall in a straight line to zero."""
    seed: Seed = 0
    """Seeds the first weights and the training draws. The validation draws are the same for every seed."""
    validate_every: Count = 50
    """Iterations between validations, each of which saves the run."""
    validation_episodes: Count = 256
    """Draws in a validation."""

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        """The defaults that depend on the scenario."""
        return {}

    def check(self, scenario: Scenario) -> None:
        """Refuse what cannot fit in memory, or would have no effect, on this scenario."""

    def require_batch_fits(self, bytes_per_draw: int) -> int:
        """Refuse a batch whose backward pass would not fit in memory. Return the largest that would."""
        most = budgets.TRAINING_BATCH // bytes_per_draw
        if self.batch_size > most:
            advice = f"batch_size must be at most {most}" if most else "even one draw is too large"
            advice += ", or horizon lower" * bool(getattr(self, "horizon", None))
            raise InputError(f"training is held to 2 GB of memory, so at this scenario's size {advice}")
        return most

    def rate_at(self, iteration: int) -> float:
        """The learning rate of an iteration, counting from 1."""
        return self.learning_rate * (1 - (iteration - 1) / self.iterations if self.decay else 1)


class NetworkRecipe(Recipe):
    """A network from observations to actions: `gnn`, `dnn` or a user's."""

    horizon: Count | None = None
    """gnn, dnn and your network on a sequential scenario: the slots in each gradient step."""

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        rollouts = {"iterations": 200, "batch_size": 16, "validate_every": 20, "validation_episodes": 32}
        return rollouts | {"horizon": min(32, scenario.slots)} if scenario.sequential else {}

    def check(self, scenario: Scenario) -> None:
        if not scenario.sequential and self.horizon is not None:
            raise InputError("horizon has no effect on a scenario with one slot")
        if scenario.sequential and not 1 <= (self.horizon or 0) <= scenario.slots:
            raise InputError(f"horizon must be from 1 to the scenario's {scenario.slots} slots, got {self.horizon}")


class UsersRecipe(NetworkRecipe):
    """A user's network, or `polar-gnn`."""

    spread: bool = False
    """Train over random scenarios as well, for weights that are to serve many."""
    spread_share: Annotated[float, Field(gt=0, lt=1)] | None = None
    """polar-gnn and your network: the share of iterations that --spread draws a scenario for; by default 0.9."""
    max_gradient_norm: Rate | None = None
    """polar-gnn and your network: scale each step's gradient down to this norm."""
    optimiser: Literal["adam", "soap"] = "adam"
    """polar-gnn and your network: Adam, or SOAP, which takes fewer but dearer steps."""

    def check(self, scenario: Scenario) -> None:
        super().check(scenario)
        if self.spread and scenario.sequential:
            raise InputError("spread draws one-step scenarios, so it takes no scenario with more than one slot")
        if self.spread_share is not None and not self.spread:
            raise InputError("spread_share has no effect without spread")


class PolarGnnRecipe(UsersRecipe):
    """`polar-gnn`: the defaults suit fine-tuning."""

    iterations: Count = 1000
    decay: bool = True
    validate_every: Count = 100
    max_gradient_norm: Rate | None = 1.0
    optimiser: Literal["adam", "soap"] = "soap"

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        rollouts = {"iterations": 40, "validate_every": 10, "horizon": min(8, scenario.slots)}
        return super().defaults(scenario) | rollouts if scenario.sequential else {}

    def check(self, scenario: Scenario) -> None:
        """The learner measures the memory. This refuses, before torch loads, what even a low guess cannot fit."""
        super().check(scenario)
        links = scenario.num_users * (scenario.num_antennas + scenario.num_users)
        self.require_batch_fits(1024 * links * (self.horizon or 1))
