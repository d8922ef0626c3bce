"""The beams Xᴴ(D + Γ)⁻¹T: what they deliver, the gradient back through them, and the choice of D.

T reaches every design, whatever D is. D decides only how well-conditioned the search is, and how the beams follow
the phases. With D_k the price of power over the price of interference at user k, a diagonal T is nearly optimal,
and the nulls move with the channel.
"""

from agents.optimiser.lanes.notation import (
    Index,
    Lanes,
    across,
    at_least,
    at_most,
    clip,
    complex_of,
    conj,
    down,
    same,
    sqrt,
    squared,
    summed,
    where,
)
from agents.optimiser.lanes.products import loaded_inverse, outer, product
from agents.optimiser.problem import OTHER, OWN, Draw, Setting
from agents.optimiser.tables import Beams, Channel, Point, Users
from polar_env.arrays import TINY

LEAST_LOADING, MOST_LOADING = 1e-8, 1e4
"""Of D_k over Γ_kk. The first keeps D + Γ invertible, and the second keeps T - DZ from cancelling."""
RIDGE = 1e-9
"""Of Γ_kk: what makes Γ invertible with no effect on the beams."""
ROUNDING = 1e-10
"""A beam's energy is overstated by more than T - DZ can round away, so that the search cannot gain from rounding."""


def bounded_loading(channel: Channel, k: Index, loading: Lanes) -> Lanes:
    own = channel.gram[k, k].real + 1e-30
    return clip(loading, LEAST_LOADING * own, MOST_LOADING * own)


def invert(setting: Setting, channel: Channel, beams: Beams) -> None:
    loaded_inverse(beams.inverse, channel.gram, beams.loading, beams.spare_column, setting.users)


def received_powers(setting: Setting, draw: Draw, point: Point, beams: Beams, users: Users, power: Lanes) -> None:
    """Each user's mean signal and interference plus noise, once the beams are scaled to this transmit power.

    An error of variance v along beam j, whose power is p_j, adds v·p_j to a user's mean power from that beam.
    """
    count, targets = setting.users, beams.first_spare
    for k in down(count):
        for j in across(count):
            targets[k, j] = complex_of(point.targets_real[k, j], point.targets_imag[k, j])
    product(beams.mixing, beams.inverse, targets, count, count, count)
    whole = TINY
    for j in across(count):
        energy = 0.0
        for k in down(count):
            loaded = beams.loading[k] * beams.mixing[k, j]
            amplitude = targets[k, j] - loaded
            beams.amplitudes[k, j] = amplitude
            energy += summed((conj(beams.mixing[k, j]) * (amplitude + ROUNDING * loaded)).real, k)
        beams.energies[j] = abs(energy)
        whole += summed(abs(energy), j)
    scale = power / whole
    beams.scale[0] = scale
    for k in down(count):
        interference = 0.0  # Summed over j ≠ k, because the whole less the signal cancels at high SINR.
        for j in across(count):
            interference += summed(where(same(k, j, scale), 0.0, squared(beams.amplitudes[k, j])), j)
        own = at_most(scale * beams.energies[k], power)
        users.signal[k] = scale * squared(beams.amplitudes[k, k]) + draw.error[OWN, k] * own
        users.interference[k] = scale * interference + draw.error[OTHER, k] * (power - own)
        users.interference_noise[k] = users.interference[k] + setting.noise


def backward_beams(
    setting: Setting, draw: Draw, channel: Channel, beams: Beams, users: Users, gradient: Point, power_price: Lanes
) -> None:
    """The gradient in T, and the adjoint on Γ. `power_price` is what a unit of transmit power earns on average."""
    count, loaded, through = setting.users, beams.first_spare, beams.second_spare
    scale, prices, by_errors = beams.scale[0], beams.energy_prices, 0.0
    for k in down(count):
        by_errors += summed(users.interference_gradient[k] * draw.error[OTHER, k], k)
    for k in down(count):
        by_own_error = (
            users.signal_gradient[k] * draw.error[OWN, k] - users.interference_gradient[k] * draw.error[OTHER, k]
        )
        prices[k] = scale * (power_price - by_errors - by_own_error)
    for k in down(count):
        for j in across(count):
            weight = where(same(k, j, scale), users.signal_gradient[k], users.interference_gradient[k])
            residual = (scale * weight) * beams.amplitudes[k, j] - prices[j] * beams.mixing[k, j]
            gradient.targets_real[k, j], gradient.targets_imag[k, j] = residual.real, residual.imag
            loaded[k, j] = beams.loading[k] * residual
    product(through, beams.inverse, loaded, count, count, count)
    for k in down(count):
        for j in across(count):
            gradient.targets_real[k, j] = 2.0 * (gradient.targets_real[k, j] - through[k, j].real)
            gradient.targets_imag[k, j] = 2.0 * (gradient.targets_imag[k, j] - through[k, j].imag)
            through[k, j] = through[k, j] + (0.5 * prices[j]) * beams.mixing[k, j]
    if setting.turns:
        outer(loaded, through, beams.mixing, count, count, False)
        for k in down(count):
            for j in across(count):
                channel.adjoint[k, j] = loaded[k, j] + conj(loaded[j, k])


def column_energy(setting: Setting, beams: Beams, j: Index) -> Lanes:
    """(AΓA)_jj: the energy of the beam whose column of T is a unit vector. `j` runs across."""
    own, loaded = beams.inverse[j, j].real, 0.0
    for k in down(setting.users):
        loaded += summed(beams.loading[k] * squared(beams.inverse[k, j]), k)
    return at_least(own - loaded, 1e-12 * own)


def rebase(
    setting: Setting, channel: Channel, beams: Beams, users: Users, point: Point, steps: Point, power_price: Lanes
) -> None:
    """Choose D for the present gradients, and the T that gives the same beams. `steps` get T's inverse curvature."""
    count, scale = setting.users, beams.scale[0]
    norm = sqrt(scale)
    # Where Γ is singular, Z may have large parts that make no beam. A larger D would let their rounding swamp the
    # rest, so Z is first made afresh from Y, which has none.
    for k in down(count):
        beams.loading[k] = RIDGE * (channel.gram[k, k].real + 1e-30)
    invert(setting, channel, beams)
    product(beams.mixing, beams.inverse, beams.amplitudes, count, count, count)
    for k in down(count):
        loading = bounded_loading(channel, k, power_price / (users.interference_price[k] + TINY))
        beams.loading[k], added = loading, loading - beams.loading[k]
        for j in across(count):
            target = norm * (beams.amplitudes[k, j] + added * beams.mixing[k, j])
            point.targets_real[k, j], point.targets_imag[k, j] = target.real, target.imag
    invert(setting, channel, beams)
    for j in across(count):
        beams.energies[j] = column_energy(setting, beams, j)
    for k in down(count):
        passed = at_least(1.0 - beams.loading[k] * beams.inverse[k, k].real, 1e-9)
        own = power_price * beams.energies[k] + 2.0 * passed * passed * users.signal[k] * users.signal_curvature[k]
        for j in across(count):
            curvature = 2.0 * scale * squared(beams.amplitudes[k, j]) * users.interference_curvature[k]
            cross = passed * (power_price / beams.loading[k] + passed * curvature)
            step = 0.5 / (where(same(k, j, scale), own, cross) + TINY)
            steps.targets_real[k, j], steps.targets_imag[k, j] = step, step
