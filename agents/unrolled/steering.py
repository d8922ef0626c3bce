"""The graph network that steers the iteration in `unrolled-gnn`, written once for NumPy and torch.

Its nodes are the users and the antennas. Every feature is a ratio, every layer shares one set of weights, and
nodes meet only through sums, so the same weights serve any K and N. Arrays are [features, starts, nodes], so
that each linear map is one matrix product.
"""

import math

import numpy as np

from agents.optimiser.constant_rule import CONTROL_RATES, SOFTENING
from agents.optimiser.iteration import (
    Point,
    Problem,
    Residuals,
    State,
    beams_at,
    diagnose,
    moved,
    phase_slopes,
)
from agents.optimiser.search import Memory, crowding
from agents.unrolled.phase_network import FEATURE_SCALES, PHASE_WIDTH, PhaseNetwork, mapped
from polar_env import Scenario
from polar_env.arrays import Array, at_least, at_most, clip, like, namespace, stacked, total
from polar_env.closed_forms.phases import Ports

WIDTH = 32
OPENING_STEPS = 10
_USER_FEATURES, _CONTEXT_FEATURES = 18, 11
_USER_OUTPUTS = 9 + 2 * PHASE_WIDTH


def initial_parameters(rng: np.random.Generator) -> dict[str, Array]:
    """Random hidden layers under small output layers, so that training starts near the constant rule."""

    def matrix(outputs: int, inputs: int, scale: float) -> Array:
        return rng.normal(0, scale / math.sqrt(inputs), (outputs, inputs))

    return {
        "context": matrix(2 * WIDTH + _USER_OUTPUTS, _CONTEXT_FEATURES, 0.02),
        "read": matrix(WIDTH, _USER_FEATURES, 0.5),
        "own": matrix(WIDTH, WIDTH, 0.7),
        "victims": matrix(WIDTH, WIDTH, 0.4),
        "everyone": matrix(WIDTH, WIDTH, 0.4),
        "write": matrix(_USER_OUTPUTS, WIDTH, 0.03),
        "phase_read": matrix(PHASE_WIDTH, len(FEATURE_SCALES), 1.0),
        "phase_write": matrix(3, PHASE_WIDTH, 0.1),
        "opening": matrix(OPENING_STEPS * 2 * PHASE_WIDTH, 3, 0.1),
        "first_weight": np.array([0.0, -SOFTENING]),
        "floor_emphasis": np.array([0.6, -2.5]),
        "caution": np.array([0.0, 0.4]),
    }


class LearnedRule:
    """Sets each node's rates, momentum and offsets from its residuals, its neighbours and its memory.

    The memory is the users' hidden vectors, and each phase's last turn and last gradient.
    """

    def __init__(self, parameters: dict[str, Array], opening_steps: int = OPENING_STEPS) -> None:
        self.opening = np.linspace(0, OPENING_STEPS - 1, opening_steps).round().astype(int).tolist()
        """Which trained step each step of the opening is. A longer opening takes some of them twice."""
        self.parameters, self.xp = parameters, namespace(parameters["read"])
        self.rates = like(CONTROL_RATES, parameters["read"])[:, None, None]
        self.phases = PhaseNetwork(parameters["phase_read"], parameters["phase_write"])

    def problem(self, scenario: Scenario, channels: Array) -> Problem:
        """With an estimation error, plan for a weaker channel and for the interference that the error leaks."""
        ports = Ports.of(scenario, channels)
        if scenario.estimation_nmse_db is None:
            return Problem(scenario, ports)
        nmse = 10 ** (scenario.estimation_nmse_db / 10)
        error, (leak, margin) = nmse / (1 + nmse), self.parameters["caution"]
        leak_w = ports.gains() * (error / scenario.num_antennas) * self.xp.exp(leak)
        return Problem(scenario, Ports(*(part * self.xp.exp(-margin * error**0.5) for part in ports)), leak_w)

    def begin(self, problem: Problem, state: State) -> tuple[State, Memory]:
        """The opening: cheap steps of the phases alone, which favour users whose harvesting floor is dear."""
        scenario, weights, xp = problem.scenario, self.parameters, self.xp
        users, differences = scenario.num_users, state.differences
        setting = like([1.0, crowding(scenario), scenario.csi_uncertainty**0.5], differences)
        beam_weights = state.weights * xp.exp(weights["first_weight"] @ setting[:2])
        floor_w = problem.floor_input_w * xp.exp(weights["floor_emphasis"] @ setting[:2])
        by_side = (weights["opening"] @ setting).reshape(OPENING_STEPS, 2, PHASE_WIDTH) + self.phases.bias
        messages, softening_w = (by_side.mT @ problem.sides)[:, :, None], 0.5 * floor_w
        user_mean = problem.side_means[-users:, 1:]
        turns = gradient = 0.0 * differences
        for step in self.opening if scenario.polarization == "adaptive" else ():
            parts, family = beams_at(problem, differences, beam_weights)
            floors = floor_w / (softening_w + family.filtered_gains_w)
            slopes = phase_slopes(
                problem, parts, family, floors + at_least(1 / users - floors @ user_mean, 0.1 / users)
            )
            turns, gradient = self.phases.turns(problem, slopes, messages[step], turns, gradient)
            differences = differences + turns
        hidden = xp.zeros((len(turns), WIDTH, users), dtype=turns.dtype, device=turns.device)
        return state._replace(differences=differences, weights=beam_weights), (hidden, turns, gradient)

    def steer(self, problem: Problem, state: State, point: Point, memory: Memory, layer: int) -> tuple[State, Memory]:
        hidden, turns, gradient = memory
        residuals, users = diagnose(problem, state, point), problem.scenario.num_users
        hidden, outputs = self._exchange(problem, point, residuals, hidden, layer)
        moves = residuals.nudges * (self.rates + outputs[:4]) + 0.3 * outputs[4:8]
        if problem.scenario.polarization == "adaptive":
            dual = residuals.dual_powers * self.xp.exp(at_most(outputs[8], 5.0))
            slopes = phase_slopes(problem, point.parts, point.family, dual)
            # A user hears its own message, and every antenna the mean of the users' messages to antennas.
            bias = self.phases.bias[:, None, None]
            to_antennas = total(outputs[9:-PHASE_WIDTH])[..., None] / users + bias
            to_antennas = self.xp.broadcast_to(to_antennas, (PHASE_WIDTH, len(turns), problem.scenario.num_antennas))
            messages = self.xp.concat([to_antennas, outputs[-PHASE_WIDTH:] + bias], axis=-1)
            turns, gradient = self.phases.turns(problem, slopes, messages, turns, gradient)
        return moved(problem, state, point, residuals, moves, turns), (hidden, turns, gradient)

    def _exchange(
        self, problem: Problem, point: Point, residuals: Residuals, hidden: Array, layer: int
    ) -> tuple[Array, Array]:
        """One round of messages among the users: their new hidden vectors, and their outputs."""
        weights = self.parameters
        bias = (weights["context"] @ like(_context(problem, layer), hidden))[:, None, None]
        read = mapped(weights["read"], _features(problem, point, residuals)) + bias[:WIDTH]
        own = at_least(read + hidden.swapaxes(0, 1), 0.0)
        # Beam j hears from each user k by the share of k's background that it causes.
        blame = point.cross_gains_w * (point.powers[:, None] / point.reception.background_w[..., None])
        victims = (own.swapaxes(0, 1) @ blame).swapaxes(0, 1)
        everyone = (weights["everyone"] @ total(own) / own.shape[-1])[..., None] + bias[WIDTH : 2 * WIDTH]
        hidden = self.xp.tanh(mapped(weights["own"], own) + mapped(weights["victims"], victims) + everyone)
        return hidden.swapaxes(0, 1), mapped(weights["write"], hidden) + bias[2 * WIDTH :]


def _features(problem: Problem, point: Point, residuals: Residuals) -> Array:
    """Each user's scale-free features."""
    scenario, got, xp = problem.scenario, point.reception, namespace(point.powers)
    ratios = stacked(
        residuals.filtered_gains_w / point.family.own_w,
        got.signal_w / (got.background_w + scenario.decoder_noise_w),
        got.background_w / (got.background_w + got.signal_w + scenario.decoder_noise_w),
        point.powers * scenario.num_users,
        point.floors / (point.powers + 1e-12),
        residuals.dual_powers * scenario.num_users,
        got.splits,
        got.rate_gaps + 0.01,
        got.harvest_gaps + 0.01,
        (got.rates + 0.01) / (scenario.rate_threshold + 0.01),
    )
    return xp.concat([xp.log(clip(ratios, 1e-4, 1e5)), residuals.controls, residuals.nudges * 2.0], axis=0) * 0.4


def _context(problem: Problem, layer: int) -> list[float]:
    """What all nodes know: the depth, and the scenario in bounded numbers."""
    scenario = problem.scenario
    return [
        1.0,
        float(layer == 0),
        2 / (layer + 2),
        8 / (layer + 8),
        min(scenario.num_users / scenario.num_antennas, 2.0),
        scenario.num_users**-0.5,
        scenario.csi_uncertainty**0.5,
        math.tanh(scenario.rate_penalty / 10),
        float(problem.floor_sinr > 0),
        math.tanh(scenario.harvest_penalty / 30),
        float(scenario.polarization == "adaptive"),
    ]
