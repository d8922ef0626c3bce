"""The settings of training `ppo`, `sac` and `td3`."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from agents.training.recipes import Count, Recipe
from polar_env import InputError, Scenario, budgets
from polar_env.envs.forms.table import view_class
from polar_env.settings import Lowercase

MAX_INPUTS = 36_000
HIDDEN = [128, 128]
IN_TIME = {"discount": 0.99, "validation_episodes": 32}
"""The defaults of every algorithm on a sequential scenario."""
Form = Annotated[Literal["compact", "per-user", "full"], Lowercase]


class RlRecipe(Recipe):
    """What `ppo`, `sac` and `td3` share."""

    batch_size: Count = 512
    decay: bool = True
    validate_every: Count = 20
    validation_episodes: Count = 1024
    form: Form = "compact"
    """RL: the action and observation to learn in: compact, per-user or full."""
    episodes_per_iteration: Count = 8192
    """RL: episodes collected in each round."""
    updates: Count = 3
    """RL: passes over a round's episodes for ppo; gradient steps in a round for sac and td3."""
    discount: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """RL on a sequential scenario: γ, the value of a reward one slot later."""
    spread: bool = False
    """Train over a spread of scenarios; for RL, of powers and thresholds around the one given."""

    def step_bytes(self, scenario: Scenario) -> int:
        """The size of one observation and its action."""
        return 4 * sum(space.shape[0] for space in view_class(self.form, scenario).spaces(scenario))

    def check(self, scenario: Scenario) -> None:
        if self.discount and not scenario.sequential:
            raise InputError("discount has no effect on one-step episodes; it needs a scenario with slots above 1")
        inputs = view_class(self.form, scenario).spaces(scenario)[0].shape[0]
        if inputs > MAX_INPUTS:
            advice = "use the compact form" if self.form != "compact" else "use fewer users"
            raise InputError(f"RL takes observations of up to {MAX_INPUTS} numbers, got {inputs}; {advice}")
        most = budgets.ROLLOUT // (self.step_bytes(scenario) * scenario.slots)
        if self.episodes_per_iteration > most:
            advice = f"episodes_per_iteration must be at most {most}" if most else "slots must be fewer"
            raise InputError(f"an iteration's episodes must fit in memory, so at this scenario's size {advice}")
        self.require_batch_fits(self.batch_bytes(scenario))

    def batch_bytes(self, scenario: Scenario) -> int:
        """About what one row of a gradient step needs: copies of its step, and the networks' activations."""
        return 6 * self.step_bytes(scenario) + 64 * sum(HIDDEN)


class PpoRecipe(RlRecipe):
    """`ppo`. Where a form has features for each user, its policy is a graph network.

    Example:
        >>> PpoRecipe(form="per-user").tries, PpoRecipe(form="compact").tries
        (8, 1)
    """

    iterations: Count = 300
    tries: Count = 1
    """ppo: the episodes that share one draw. Each is judged against the others, which takes the draw's luck out."""

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        if not scenario.sequential:
            return {"form": "per-user"}
        sizes = {"episodes_per_iteration": 32, "tries": 4, "iterations": 60, "validate_every": 20}
        return IN_TIME | sizes | {"updates": 2, "learning_rate": 3e-3}

    @model_validator(mode="before")
    @classmethod
    def _per_user_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        sizes = {"episodes_per_iteration": 2048, "tries": 8, "validate_every": 100}
        is_per_user = str(given.get("form")).strip().lower() == "per-user"
        return sizes | {"updates": 2, "learning_rate": 2e-3} | given if is_per_user else given

    def check(self, scenario: Scenario) -> None:
        steps = self.episodes_per_iteration * scenario.slots
        if min(self.batch_size, steps) < 2:
            raise InputError("ppo compares episodes, so batch_size and episodes_per_iteration must be at least 2")
        if self.batch_size > max(steps, PpoRecipe.model_fields["batch_size"].default):
            raise InputError(f"ppo cuts its batches from an iteration's steps, so batch_size must be at most {steps}")
        super().check(scenario)

    def batch_bytes(self, scenario: Scenario) -> int:
        has_graph = view_class(self.form, scenario).layout is not None
        return super().batch_bytes(scenario) + has_graph * 8192 * scenario.num_users // self.tries


class OffPolicyRecipe(RlRecipe):
    """`sac` and `td3`."""

    iterations: Count = 400
    batch_size: Count = 256
    episodes_per_iteration: Count = 2048
    updates: Count = 32

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        return IN_TIME | {"episodes_per_iteration": 16, "updates": 128} if scenario.sequential else {}
