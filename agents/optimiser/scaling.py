"""From a scenario, channels and prices to the numbers that the search takes, and from its answers to designs."""

import math

import numpy as np

from agents.optimiser.augmented_lagrangian import Answer
from agents.optimiser.callback import exchange_for, values_harvest
from agents.optimiser.prices import Prices
from agents.optimiser.problem import LEVELS, OTHER, OWN, TOP, Setting
from agents.optimiser.rounds import Batch
from polar_env import Design, InputError, Scenario
from polar_env.arrays import Channels, PerUser, Real
from polar_env.model.checks import checked
from polar_env.model.components import components_of
from polar_env.model.objectives import SUM_RATE_TERMS
from polar_env.model.support import POLARIZATION_KINDS, RECEIVER_KINDS, STANDARD_FIELDS, Support
from polar_env.model.thresholds import UNREACHABLE_W

SUPPORT = Support(*STANDARD_FIELDS, polarization=POLARIZATION_KINDS, receiver=RECEIVER_KINDS)
FEASIBILITY_BONUS = 0.01
"""A design that pays no penalty is preferred to one that does by this share of the smaller penalty."""
ROUNDING_ERROR = 1e-14
"""Observations and actions are float32, which no null can be deeper than. It counts as an error of the estimate."""
SATURATED = 0.9
"""A start reserves no more power for a harvester than gives this share of its greatest output."""
CURVE_POINTS = 8192
CURVE_REACH = 1e5
"""A curved harvester is tabulated from this factor below the inputs that matter to this factor above them."""
_BELOW_ONE = 1 - 2**-50
"""Rounds a split down, since next to 1 its rounding alone can starve the harvester."""
_SPLIT_STEP = 2**-24
"""Next to 0 an action's rounding would starve the decoder instead, so a split gets this much more."""


def _for_each_draw(name: str, values: Real, shape: tuple[int, ...], draws: int) -> Real:
    """Numbers of 0 or more, with a row for each draw or one for all."""
    array = checked(name, values, (1 if np.shape(values)[:1] == (1,) else draws, *shape))
    if np.count_nonzero(array < 0):
        raise InputError(f"{name} must be 0 or more, got {array.min():g}")
    return np.ascontiguousarray(array, np.float64)


class Scaling:
    """One scenario in the search's units."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario, parts = scenario, components_of(scenario)
        ends, counts = (parts.bs_polarization, parts.user_polarization), [scenario.num_antennas, scenario.num_users]
        steps = [2 * math.pi / 2**end.bits if end.bits and end.turns else 0.0 for end in ends]
        rows = [[end.phase, end.tilt, end.turns, end.tilts, steps[side], side] for side, end in enumerate(ends)]
        self.grid_step = max(steps)
        self.nodes = np.ascontiguousarray([*np.array(rows, float).repeat(counts, 0).T, np.arange(sum(counts)) + 1])
        self._tilting = self.nodes[3] > 0
        self.unit_w = unit_w = scenario.noise_w + scenario.decoder_noise_w
        self.gain = scenario.max_power_w * ends[0].gain * ends[1].gain / unit_w
        thresholds_w = scenario.harvest_thresholds_w
        self.harvest_units_w = np.where(thresholds_w > 0, thresholds_w, unit_w)

        needed_w = np.broadcast_to(parts.thresholds.input_w, thresholds_w.shape)
        most_w = parts.harvester.output_w(np.array([10 * max(scenario.max_power_w, 1.0)]))[0]
        saturating_w = np.inf if parts.harvester.is_linear else parts.harvester.input_w(SATURATED * most_w)
        self._saturating_input, useful_w = saturating_w / unit_w, np.minimum(needed_w, saturating_w)
        mattering_w = np.concatenate([self.harvest_units_w, useful_w[(useful_w > 0) & (useful_w < UNREACHABLE_W)]])
        self._inputs = np.linspace(
            math.log(mattering_w.min() / CURVE_REACH / unit_w),
            math.log(mattering_w.max() * CURVE_REACH / unit_w),
            CURVE_POINTS,
        )
        if parts.harvester.is_linear:
            self._curve, self._yields = np.zeros(2), parts.harvester.output_w(unit_w / self.harvest_units_w)
        else:
            outputs = parts.harvester.output_w(np.exp(self._inputs) * unit_w) / unit_w
            self._curve, self._yields = np.log(np.maximum(outputs, 1e-100)), unit_w / self.harvest_units_w
        self._needed_for_threshold = needed_w / unit_w

        terms, is_own = parts.objective.terms or SUM_RATE_TERMS, parts.objective.terms is None
        penalties = [price for price in (scenario.rate_penalty, scenario.harvest_penalty) if price]
        self.setting = Setting(
            users=scenario.num_users,
            antennas=scenario.num_antennas,
            noise=scenario.noise_w / unit_w,
            decoder_noise=scenario.decoder_noise_w / unit_w,
            csi_uncertainty=float(scenario.csi_uncertainty),
            switches_time=bool(parts.receiver.switches_time),
            curved=not parts.harvester.is_linear,
            curve_start=float(self._inputs[0]),
            curve_step=float(self._inputs[1] - self._inputs[0]),
            curve_points=CURVE_POINTS,
            uncertain=False,
            turns=bool(parts.turns),
            tilts=bool(self._tilting.any()),
            on_grid=self.grid_step > 0,
            scales_power=bool(parts.objective.scales_power),
            sum_weight=float(terms.sum_weight),
            least_weight=float(terms.least_weight),
            saving_weight=float(terms.saving_weight),
            fixed_cost=float(terms.fixed_cost),
            cost_of_budget=float(terms.cost_per_w * scenario.max_power_w),
            couples_users=is_own or terms.least_weight > 0,
            callback=0,
            values_harvest=is_own and values_harvest(scenario, self.harvest_units_w),
            feasibility_bonus=FEASIBILITY_BONUS * min(*penalties, 10.0, 10.0),
        )
        self.is_own_objective = is_own
        self._own = self._priced(Prices.of(scenario))

    def _priced(self, prices: Prices) -> Batch:
        """A batch with no channels yet."""
        levels, costs = prices.hinges()
        needed = self._needed_inputs(levels[:, TOP])
        return Batch(
            None,
            None,
            np.array(prices.rate_worth, np.float64, order="C"),
            needed,
            np.minimum(needed, self._saturating_input),
            levels,
            costs,
            self._yields,
            1.0 * costs.any(-1),
            self._curve,
            exchange_for(self.scenario.num_users),
            np.zeros(1),
        )

    def _needed_inputs(self, levels: Real) -> Real:
        outputs = levels / self._yields
        if not self.setting.curved:
            return outputs
        found = np.exp(np.interp(np.log(outputs + 1e-300), self._curve, self._inputs, right=math.log(UNREACHABLE_W)))
        # At the threshold itself the harvester's own inverse is known, and the table's error must not undercut it.
        return np.where(levels == 1, np.maximum(found, self._needed_for_threshold), found) * (levels > 0)

    def batch(
        self, channels: Channels, prices: Prices | None, error: PerUser | None, own_error: PerUser | None = None
    ) -> Batch:
        """The numbers for these draws. Compiled code checks no index, so every shape is checked here."""
        draws = len(channels) if np.ndim(channels) == 5 else 1
        users, antennas = self.setting.users, self.setting.antennas
        channels = checked("channels", channels, (draws, users, antennas, 2, 2), "fiuc")
        ports = np.empty((draws, 4, users, antennas), np.complex128)
        np.conjugate(channels.reshape(draws, users, antennas, 4).transpose(0, 3, 1, 2), out=ports)
        ports *= math.sqrt(self.gain)
        batch = self._own
        if prices is not None:
            shapes = [(users,)] + 4 * [(users, LEVELS)]
            rows = [_for_each_draw(*each, draws) for each in zip(Prices._fields, prices, shapes, strict=True)]
            count = max(map(len, rows))
            batch = self._priced(Prices(*(each if len(each) == count else each.repeat(count, 0) for each in rows)))
        errors = ROUNDING_ERROR / (4 * antennas) * np.vecdot(ports, ports).real.sum(1)[:, None].repeat(2, 1)
        if error is not None:
            errors[:, OTHER] += _for_each_draw("error", error, (users,), draws) * self.gain
            own_error = error if own_error is None else own_error
            errors[:, OWN] += _for_each_draw("own_error", own_error, (users,), draws) * self.gain
        elif own_error is not None:
            raise InputError("own_error needs error too")
        return batch._replace(ports=ports, errors=errors, interrupted=np.zeros(1))

    def design(self, answers: Answer) -> Design:
        beams, phases = answers.beams * math.sqrt(self.scenario.max_power_w), np.zeros((*answers.phases.shape, 2))
        phases[..., 1] = answers.phases
        if self.setting.tilts:
            # A tilt outside [0, π/2] is one inside it with other signs. The beam takes an antenna's common sign.
            cos, sin, antennas = np.cos(answers.tilts), np.sin(answers.tilts), self.setting.antennas
            phases[..., 0] = 4 * np.arctan2(abs(sin), abs(cos)) * self._tilting
            phases[..., 1] += math.pi * (cos * sin < 0)
            beams *= np.where(cos[:, None, :antennas] < 0, -1, 1)
        return Design(
            beams, phases, np.where(answers.splits < 0.5, answers.splits + _SPLIT_STEP, answers.splits * _BELOW_ONE)
        )
