"""What the trainer asks of a learned agent."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

from agents.training.weights_file import Checkpoint
from polar_env import Scenario
from polar_env.arrays import Array
from polar_env.data.sampler import Pool


class Learner(ABC):
    """One agent's way of learning. An iteration depends only on the saved state and its own number."""

    fine_tunes: ClassVar[bool] = False
    """Whether training begins from the shipped weights unless told otherwise."""
    most_draws = 256
    """The largest batch that fits in memory."""
    details: dict[str, Any]
    """What the weights need beside them, such as the input scaling."""

    @abstractmethod
    def __init__(
        self, scenario: Scenario, recipe: Any, device: str, pool: Pool | None, start: Checkpoint | None
    ) -> None:
        """Begin from fresh weights or from `start`, to learn on the scenario's model or on `pool`."""

    @abstractmethod
    def advance(self, iteration: int) -> tuple[float, int]:
        """Run one iteration; return its mean training reward and the number of episodes that it used."""

    @abstractmethod
    def act(self, scenario: Scenario, observations: Array) -> Array:
        """The actions of the present weights."""

    @abstractmethod
    def weights(self) -> dict[str, Array]:
        """What an agent needs."""

    @abstractmethod
    def state(self) -> dict[str, Array]:
        """What a resumed run needs."""

    @abstractmethod
    def restore(self, state: dict[str, Array]) -> None:
        """Take up what `state` gave."""

    def reset(self) -> None:  # noqa: B027
        """Forget earlier slots. Validation calls this before each batch of episodes."""

    def validating(self) -> AbstractContextManager[None]:
        """What surrounds a whole validation."""
        return nullcontext()

    def validation_scenarios(self, scenario: Scenario) -> list[Scenario]:
        """The scenarios whose mean reward picks the best weights."""
        return [scenario]
