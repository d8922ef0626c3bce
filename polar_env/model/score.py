"""The score: pure, batched and differentiable, for NumPy and torch alike."""

from collections.abc import Callable
from typing import NamedTuple

from polar_env.arrays import (
    Actions,
    Array,
    Beams,
    Channels,
    Mask,
    PerDraw,
    PerUser,
    Phases,
    Real,
    all_in_row,
    any_of,
    at_least,
    at_most,
    beside,
    cast,
    constant,
    namespace,
    replaced,
    squared,
    total,
)
from polar_env.errors import InputError
from polar_env.model.components import components_of
from polar_env.model.encoding import Design, decoded
from polar_env.model.link import effective_channels, received_w, sinr_terms_w
from polar_env.model.scenario import Scenario, ScenarioLike, as_scenario
from polar_env.model.thresholds import FEASIBILITY_TOLERANCE
from polar_env.units import watts


class Storage(NamedTuple):
    """What the users carry from slot to slot, float64 [..., K].

    Examples:
        >>> import numpy as np
        >>> Storage(battery=np.full(2, 10.0), queue=np.zeros(2)).after_arrivals(np.array([1.0, 0]))
        Storage(battery=array([10., 10.]), queue=array([1., 0.]))
    """

    battery: PerUser
    """Stored energy, in slots of the user's consumption."""
    queue: PerUser
    """Waiting data, in bit/Hz: a rate of R_k bit/s/Hz sends R_k of it in a slot."""

    def after_arrivals(self, arrivals: PerUser | float) -> "Storage":
        """The storage once a slot's data [..., K] has arrived, which is what the agent observes."""
        return Storage(self.battery, self.queue + arrivals)

    def after_slot(
        self, scenario: Scenario, rates: PerUser, harvested_w: PerUser
    ) -> tuple["Storage", PerUser, PerUser]:
        """What is left after a slot of these rates and harvested powers, the data dropped, and the outage."""
        thresholds = components_of(scenario).thresholds
        net = self.battery + harvested_w / beside(thresholds.harvest_w, rates) - beside(thresholds.harvests, rates)
        charged, left = at_least(net, 0.0), at_least(self.queue - rates, 0.0)
        queue = at_most(left, beside(scenario.buffer_slots * thresholds.rate, rates))
        return Storage(at_most(charged, scenario.battery_slots), queue), left - queue, charged - net


class Score(NamedTuple):
    """The outcome of a design, in float64. What is each user's is [..., K], and the rest is [...].

    In a slot of a sequential episode, the shortfalls are the data that was dropped and the outage.

    Examples:
        >>> import numpy as np
        >>> outcome = score("paper", np.zeros((3, 4, 16, 2, 2), complex), np.ones((3, 172)))
        >>> outcome.rates.shape, outcome.harvest_shortfall
        ((3, 4), array([4., 4., 4.]))
    """

    reward: PerDraw
    """The objective less ρ·`rate_shortfall` and η·`harvest_shortfall`."""
    sum_rate: PerDraw
    """Σ R_k, without weights."""
    rates: PerUser
    """R_k in bit/s/Hz."""
    harvested_w: PerUser
    """P_k. It is negative for a user that spends more on pilots than it harvests."""
    rate_shortfall: PerDraw
    """Σ relu(R_th - R_k)."""
    harvest_shortfall: PerDraw
    """Σ relu(1 - P_k / P_th)."""
    feasible: Mask
    """Whether every threshold is met, to within a relative 1e-4."""
    objective: PerDraw
    """The value of the scenario's objective."""
    transmit_w: PerDraw
    """P_t = Σ ‖b_k‖²."""
    rate_gaps: PerUser
    """Each user's term of `rate_shortfall`."""
    harvest_gaps: PerUser
    """Each user's term of `harvest_shortfall`."""
    battery: PerUser
    """Each battery after the slot; 0 in the one-step problem."""
    queue: PerUser
    """Each queue after the slot; 0 in the one-step problem."""

    @property
    def dropped(self) -> PerUser:
        """`rate_gaps`: the data that did not fit each buffer, in bit/Hz."""
        return self.rate_gaps

    @property
    def outage(self) -> PerUser:
        """`harvest_gaps`: the share of the slot's consumption that each user lacked."""
        return self.harvest_gaps

    @property
    def storage(self) -> Storage:
        """The batteries and queues after the slot."""
        return Storage(self.battery, self.queue)


def score(scenario: ScenarioLike, channels: Channels, action: Actions) -> Score:
    """Score actions on channels: reward = objective - ρ Σ relu(R_th - R_k) - η Σ relu(1 - P_k / P_th).

    Args:
        scenario: a scenario or a preset's name.
        channels: G, complex [..., K, N, 2, 2].
        action: [..., size], in the same library as `channels`: both NumPy or both torch.

    Examples:
        >>> import numpy as np
        >>> from polar_env import sample_channels
        >>> silence = score("paper-rate", sample_channels("paper-rate", 2, seed=0), np.zeros((2, 172)))
        >>> silence.reward, silence.feasible
        (array([-16., -16.]), array([False, False]))
    """
    return _precisely(as_scenario(scenario), _score_action, channels, (action,), (1,))


def _score_action(scenario: Scenario, wide: bool, channels: Channels, action: Actions) -> Score:
    return _scored(scenario, channels, *decoded(scenario, cast(action, namespace(action).float64) if wide else action))


def score_design(scenario: ScenarioLike, channels: Channels, design: Design) -> Score:
    """Score a design as it stands: beams below the power budget are not scaled up.

    Raises:
        InputError: if the design has the wrong shape, is not finite, is over the budget or an antenna's limit by
            more than a relative 1e-4, or has a split outside [0, 1].

    Examples:
        >>> import numpy as np
        >>> from polar_env import sample_channels
        >>> design = Design(np.full((4, 16), 0.0625 + 0j), np.zeros((20, 2)), np.full(4, 0.5))
        >>> float(score_design("paper", sample_channels("paper", 1)[0], design).transmit_w)
        0.25
    """
    scenario = as_scenario(scenario)
    return _precisely(scenario, _score_parts, channels, (*design, checked_power_w(scenario, design)), (2, 2, 1, 0))


def score_choice(scenario: Scenario, channels: Channels, choice: Actions | Design) -> Score:
    """Score what a policy returned, be it actions or designs."""
    return score_design(scenario, channels, choice) if isinstance(choice, Design) else score(scenario, channels, choice)


def _score_parts(
    scenario: Scenario,
    wide: bool,
    channels: Channels,
    beams: Beams,
    phases: Phases,
    splits: PerUser,
    transmit_w: PerDraw,
) -> Score:
    double = namespace(channels).float64
    design = Design(beams, cast(phases, double) if wide else phases, cast(splits, double))
    return _scored(scenario, channels, design, transmit_w)


def checked_power_w(scenario: Scenario, design: Design) -> PerDraw:
    """The power that a design sends, if the scenario allows the design; otherwise an error that says why not."""
    layout = components_of(scenario).layout
    shapes = (layout.beam_shape, layout.phase_shape, (scenario.num_users,))
    for name, part, shape in zip(Design._fields, design, shapes, strict=True):
        if tuple(getattr(part, "shape", ()))[-len(shape) :] != shape:
            found = tuple(part.shape) if hasattr(part, "shape") else type(part).__name__
            raise InputError(f"a design's {name} must be an array whose shape ends in {shape}, got {found}")
        if any_of(~namespace(part).isfinite(part)):
            raise InputError(f"a design's {name} must be finite, got NaN or infinity")
        if name != "beams" and namespace(part).isdtype(part.dtype, "complex floating"):
            raise InputError(f"a design's {name} must be real numbers, got {part.dtype}")
    xp, splits = namespace(design.beams), constant(design.splits)
    if any_of((splits < 0) | (splits > 1)):
        raise InputError(f"a design's splits must be from 0 to 1, got {float(splits.min())} to {float(splits.max())}")
    powers_w = squared(cast(design.beams, xp.complex128))
    transmit_w = total(total(powers_w))
    _check_within(transmit_w, scenario.max_power_w, "the power budget")
    if scenario.antenna_power_dbm is not None:
        _check_within(powers_w.sum(-2), watts(scenario.antenna_power_dbm), "one antenna's limit")
    return transmit_w


def _check_within(sent_w: Real, limit_w: float, name: str) -> None:
    if any_of(sent_w > limit_w * (1 + FEASIBILITY_TOLERANCE)):
        raise InputError(f"a design sends {float(constant(sent_w).max()):.6g} W, over {name} of {limit_w:.6g} W")


def _precisely(
    scenario: Scenario,
    scorer: Callable[..., Score],
    channels: Channels,
    choices: tuple[Array, ...],
    own_axes: tuple[int, ...],
) -> Score:
    """The score in single precision on the draws where that is enough, and in double on the rest.

    Each of `choices` has batch axes, and then as many axes of its own as `own_axes` says.
    """
    xp, limit = namespace(channels), components_of(scenario).single_precision_limit
    if channels.shape[-4:] != scenario.channel_shape:
        found = tuple(channels.shape)
        raise InputError(f"channels must have a shape that ends in {scenario.channel_shape}, got {found}")
    if channels.dtype == xp.complex64 and limit > 0:
        flat = constant(channels).reshape(*channels.shape[:-4], 4 * channels.shape[-4] * channels.shape[-3])
        strong = xp.vecdot(flat, flat).real > min(limit, 1e38)
        if not any_of(strong):
            return scorer(scenario, False, channels, *choices)
        if any_of(~strong):
            quick = scorer(scenario, False, channels, *choices)
            batch = tuple(quick.reward.shape)
            strong = xp.broadcast_to(strong, batch)
            picked = [
                xp.broadcast_to(part, batch + tuple(part.shape[part.ndim - axes :]))[strong]
                for part, axes in zip((channels, *choices), (4, *own_axes), strict=True)
            ]
            exact = scorer(scenario, True, cast(picked[0], xp.complex128), *picked[1:])
            return Score(*(replaced(old, strong, new) for old, new in zip(quick, exact, strict=True)))
    return scorer(scenario, True, cast(channels, xp.complex128), *choices)


def _scored(scenario: Scenario, channels: Channels, design: Design, transmit_w: PerDraw) -> Score:
    rows = effective_channels(scenario, channels, design.phases).conj()
    return score_powers(scenario, *received_w(scenario, rows, design.beams), design.splits, transmit_w)


def rates_and_harvest(
    scenario: Scenario, signal_w: PerUser, interference_noise_w: PerUser, splits: PerUser | float
) -> tuple[PerUser, PerUser]:
    """R_k in bit/s/Hz and P_k in watts, less what pilots take of them."""
    parts = components_of(scenario)
    rates = parts.receiver.rates(*sinr_terms_w(scenario, signal_w, interference_noise_w), splits)
    harvested_w = parts.receiver.harvested_w(signal_w + interference_noise_w, splits)
    return (rates, harvested_w) if parts.pilots is None else parts.pilots.after_overhead(rates, harvested_w)


def shortfalls(scenario: Scenario, rates: PerUser, harvested_w: PerUser) -> tuple[PerUser, PerUser]:
    """Each user's relu(R_th - R_k) and relu(1 - P_k / P_th)."""
    return components_of(scenario).thresholds.shortfalls(rates, harvested_w)


def thresholds_met(scenario: Scenario, rates: PerUser, harvested_w: PerUser) -> tuple[Mask, Mask]:
    """Whether each user reaches its rate threshold, and its harvesting threshold, to within a relative 1e-4."""
    return components_of(scenario).thresholds.met(*shortfalls(scenario, rates, harvested_w))


def penalized(scenario: Scenario, value: Array | float, rate_shortfall: Real, harvest_shortfall: Real) -> Real:
    """Eq. 17 negated, for one user or for sums over users."""
    return value - scenario.rate_penalty * rate_shortfall - scenario.harvest_penalty * harvest_shortfall


def score_powers(
    scenario: Scenario,
    signal_w: PerUser,
    interference_noise_w: PerUser,
    splits: PerUser,
    transmit_w: PerDraw,
    storage: Storage | None = None,
) -> Score:
    """Score the powers [..., K] that the users receive when `transmit_w` [...] is sent; in a slot, from `storage`."""
    parts = components_of(scenario)
    rates, harvested_w = rates_and_harvest(scenario, signal_w, interference_noise_w, splits)
    sum_rate = total(rates)
    if transmit_w.shape != sum_rate.shape:  # One design for many draws.
        transmit_w = transmit_w + namespace(rates).zeros_like(sum_rate)
    value = sum_rate + 0.0 if parts.objective.is_plain_sum else parts.objective(rates, harvested_w, transmit_w)
    return settled(scenario, storage, value, sum_rate, rates, harvested_w, transmit_w)


def settled(
    scenario: Scenario,
    storage: Storage | None,
    value: PerDraw,
    sum_rate: PerDraw,
    rates: PerUser,
    harvested_w: PerUser,
    transmit_w: PerDraw,
) -> Score:
    """Take the penalties off the objective's value: those of a slot that began with `storage`, or of one step."""
    thresholds = components_of(scenario).thresholds
    if storage is None:
        nothing = 0.0 * rates
        storage, gaps = Storage(nothing, nothing), thresholds.shortfalls(rates, harvested_w)
    else:
        storage, dropped, outage = storage.after_slot(scenario, rates, harvested_w)
        gaps = dropped, outage
    lacking, (decodes, harvests) = (total(gaps[0]), total(gaps[1])), thresholds.met(*gaps)
    reward, feasible = penalized(scenario, value, *lacking), all_in_row(decodes & harvests)
    return Score(reward, sum_rate, rates, harvested_w, *lacking, feasible, value, transmit_w, *gaps, *storage)
