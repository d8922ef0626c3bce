"""The sizes of the paper's networks, and the limits of their training, which are known without torch."""

from agents.training.recipes import NetworkRecipe
from polar_env import InputError, Scenario

WIDTH = 128
LAYERS = 3
MAX_DNN_LINKS = 2**14


def bytes_per_draw(scenario: Scenario) -> int:
    """About what the backward pass holds for one draw."""
    return scenario.num_users * (256 * scenario.num_antennas + 24 * WIDTH * scenario.num_users + 256 * WIDTH)


def require_dnn_fits(scenario: Scenario) -> None:
    """Refuse a size at which the DNN's first layer, with Adam's moments, would not fit in memory."""
    links = scenario.num_users * scenario.num_antennas
    if links > MAX_DNN_LINKS:
        raise InputError(f"dnn takes users × antennas up to {MAX_DNN_LINKS}, got {links}")


class GnnRecipe(NetworkRecipe):
    """`gnn`: the defaults are Table I's."""

    def check(self, scenario: Scenario) -> None:
        super().check(scenario)
        self.require_batch_fits(bytes_per_draw(scenario) * (self.horizon or 1))


class DnnRecipe(GnnRecipe):
    """`dnn`: the same defaults."""

    def check(self, scenario: Scenario) -> None:
        require_dnn_fits(scenario)
        super().check(scenario)
