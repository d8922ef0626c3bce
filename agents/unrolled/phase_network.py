"""The part of `unrolled-gnn` that turns the phases: one small map, shared by every antenna and user."""

from agents.optimiser.constant_rule import MOMENTUM
from agents.optimiser.iteration import Problem
from polar_env.arrays import Array, at_least, at_most, like, namespace, stacked

PHASE_WIDTH = 12
FEATURE_SCALES, FEATURE_OFFSETS = (1.0, 0.25, 2.0, 1.0, 1.0), (-1.0, 1.0, 0.0, 0.0, 0.0)
MAX_TURN = 1.5


def mapped(matrix: Array, nodes: Array) -> Array:
    """A linear map of [features, starts, nodes], as one matrix product."""
    return (matrix @ nodes.reshape(len(nodes), -1)).reshape(len(matrix), *nodes.shape[1:])


class PhaseNetwork:
    def __init__(self, read: Array, write: Array) -> None:
        # The features' scaling is folded into the first layer.
        self.read, self.bias = read * like(FEATURE_SCALES, read), read @ like(FEATURE_OFFSETS, read)
        self.write, self.xp = write, namespace(read)

    def turns(
        self, problem: Problem, slopes: Array, messages: Array, last_turns: Array, last_gradient: Array
    ) -> tuple[Array, Array]:
        """Each phase's turn and gradient, from messages [PHASE_WIDTH, starts, N + K] that include `bias`.

        The map sets a rate, a momentum, and how far to follow the antennas' mean gradient, a slow joint mode.
        """
        xp, gradient = self.xp, slopes.imag
        energy, motion = gradient * gradient + last_gradient * last_gradient + 1e-8, last_turns * last_turns
        steadiness = gradient * last_gradient / energy
        agreement = gradient * last_turns / xp.sqrt(energy * (motion + 1e-8))
        hidden = mapped(self.read, stacked(slopes.real, xp.log(energy), steadiness, agreement, motion)) + messages
        outputs = mapped(self.write, at_least(hidden, 0.0))
        turns = xp.exp(at_most(outputs[0], 3.0)) * gradient + (MOMENTUM + outputs[1]) * last_turns
        turns = turns + outputs[2] * (3.0 * (gradient @ problem.side_means[:, :1]))
        return MAX_TURN * xp.tanh(turns / MAX_TURN), gradient
