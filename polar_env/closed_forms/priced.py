"""Bounds that count that the users share the transmitter, by putting prices on what they receive.

Let user k pay x_k for each watt of its signal, and y_k for each watt of all that it receives. Together they pay at
most ν = P·max_k λ_max(x_k C_k + Σ_j y_j C_j), with C_k = ‖q‖² G_k G_kᴴ. So the reward is at most ν plus each
user's best reward less its payments. That holds for any prices: the search here only makes the bound tight.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polar_env.arrays import (
    TINY,
    Channels,
    Complex,
    Mask,
    PerDraw,
    PerUser,
    Real,
    diagonal,
    identity,
    rows_within,
    squared,
    total,
)
from polar_env.budgets import WORKING
from polar_env.closed_forms.demand import (
    MOST_CELLS,
    Offers,
    feasible_offers,
    reward_scale,
    sampled_offers,
    surplus_bound,
)
from polar_env.closed_forms.gain import free_ports
from polar_env.model.components import components_of
from polar_env.model.scenario import Scenario

ROUNDS = 120
FIRST_STEP, LAST_STEP = 0.8, 0.08
"""Of the logarithms of the prices."""
SOFTNESS = 0.1
"""Users spread their demand over offers within about this many units of `reward_scale` of their best."""
_PAYMENT_FACTORS = np.array([0.0, 0.5, 0.7, 0.85, 0.93, 0.97, 1.0, 1.02, 1.05, 1.1, 1.2, 1.5])
"""The multiples of the search's own ν that are tried."""
_ROUNDING = 1e-6


class DualPrices(NamedTuple):
    """Prices in reward for each watt, [n, K], and the most that all users can pay together, [n]."""

    x: PerUser
    y: PerUser
    payment: PerDraw


class Transmitter:
    """What the transmitter can deliver, with C_k = F_k F_kᴴ in a basis of the channels' span."""

    def __init__(self, scenario: Scenario, channels: Channels) -> None:
        ports = (
            free_ports(scenario, channels)
            * (scenario.max_power_w * components_of(scenario).user_polarization.gain) ** 0.5
        )
        self.users, self.ports = scenario.num_users, ports.shape[-1]
        tall = ports.transpose(0, 2, 3, 1, 4).reshape(len(ports), -1, self.users * self.ports)
        self.factors: Complex = np.asarray(np.linalg.qr(tall, mode="r"))

    def search(self, offers: Offers, x: PerUser, y: PerUser, softness: float) -> DualPrices:
        """Raise each price while its user wants more than it gets, and steer the beams toward what pays best."""
        beams = (
            self.factors.reshape(*self.factors.shape[:2], self.users, self.ports) @ np.array([1, 0.5j])[: self.ports]
        )
        beams = beams / (np.linalg.norm(beams, axis=1, keepdims=True) + TINY)
        adjoint, settled, counted = self.factors.conj().mT, np.zeros((3, *x.shape)), 0
        for done, step in enumerate(np.geomspace(FIRST_STEP, LAST_STEP, ROUNDS)):
            beams = beams / (np.linalg.norm(beams, axis=(1, 2), keepdims=True) + TINY)
            amplitudes = (adjoint @ beams).reshape(len(beams), self.users, self.ports, self.users)
            powers_w = squared(amplitudes).sum(2)
            surplus = offers.surplus(x, y)
            wanted = np.exp(np.maximum(surplus - surplus.max(-1, keepdims=True), -30 * softness) / softness)
            wanted /= total(wanted)[..., None]
            x = x * _adjustment(np.vecdot(wanted, offers.signal_w), diagonal(powers_w), step)
            y = y * _adjustment(np.vecdot(wanted, offers.total_w), total(powers_w), step)
            prices = y[..., None] + x[..., None] * identity(powers_w)
            payment = (prices * powers_w).sum((1, 2), keepdims=True) + TINY
            adjoint_beams = self.factors @ (prices[:, :, None] * amplitudes).reshape(len(beams), -1, self.users)
            beams = adjoint_beams / payment + 0.5 * beams
            if 3 * done >= 2 * ROUNDS:
                settled, counted = settled + np.stack([x, y, payment[:, 0] + 0 * x]), counted + 1
        x, y, payment = settled / counted
        return DualPrices(x, y, payment[:, 0])

    def completed(self, offers: Offers, y: PerUser, estimate: PerDraw) -> tuple[DualPrices, PerDraw]:
        """Exact prices near `y` and the payment `estimate`, and the bound that the offers give with them.

        With Y = Σ y_j C_j and ν above its eigenvalues, the highest x_k that keeps the payments within ν is the
        inverse of λ_max(F_kᴴ(ν - Y)⁻¹F_k).
        """
        levels, basis = np.linalg.eigh(self.factors * y.repeat(self.ports, 1)[:, None] @ self.factors.conj().mT)
        rotated = (basis.conj().mT @ self.factors).reshape(*levels.shape, self.users, self.ports).swapaxes(1, 2)
        payments = np.maximum(_PAYMENT_FACTORS[:, None] * estimate, levels[:, -1] * 1.001 + _ROUNDING * estimate + TINY)
        xs, bounds = [], []
        for payment in payments:
            filtered = rotated.conj().mT @ (rotated / (payment[:, None] - levels)[:, None, :, None])
            xs.append(1 / (np.linalg.eigvalsh(filtered)[..., -1] + TINY))
            bounds.append(payment + total(offers.surplus(xs[-1], y).max(-1)))
        best = np.argmin(bounds, 0), np.arange(len(y))
        return DualPrices(np.array(xs)[best], y, payments[best] * (1 + _ROUNDING)), np.array(bounds)[best]


def _adjustment(wanted_w: PerUser, given_w: PerUser, step: float) -> PerUser:
    return np.exp(step * (wanted_w - given_w) / (wanted_w + given_w + TINY))


def _pieces(scenario: Scenario, count: int) -> Iterator[slice]:
    draw_bytes = scenario.num_users * max(8 * MOST_CELLS, 64 * scenario.num_antennas, 64 * scenario.num_users)
    size = rows_within(WORKING, draw_bytes, 64)
    return (slice(start, start + size) for start in range(0, count, size))


def priced_reward_bound(scenario: Scenario, channels: Channels, alone_w: PerUser) -> PerDraw:
    """The priced bound for channels [n, K, N, 2, 2]; infinite where the action also sets the transmit power."""
    objective, weights = components_of(scenario).objective, scenario.rate_weights
    bound = np.full(len(channels), np.inf)
    if (terms := objective.terms) is None or objective.scales_power:
        return bound
    # The least R/w is at most Σ R / Σ w over the users that count.
    cost = terms.fixed_cost + terms.cost_per_w * scenario.max_power_w
    bit_weights = terms.sum_weight / cost * weights + terms.least_weight * (weights > 0) / weights.sum()
    for piece in _pieces(scenario, len(channels)):
        transmitter, most_w = Transmitter(scenario, channels[piece]), alone_w[piece]
        offers, typical_w = (
            sampled_offers(scenario, bit_weights, most_w),
            most_w / scenario.num_users + scenario.noise_w,
        )
        needed_w = np.maximum(components_of(scenario).thresholds.input_w, typical_w)
        x = (bit_weights + 0.1 * scenario.rate_penalty) / typical_w
        y = 0.3 * scenario.harvest_penalty * (scenario.harvest_thresholds_w > 0) / needed_w
        found = transmitter.search(offers, x, y, SOFTNESS * reward_scale(scenario, bit_weights))
        prices, _ = transmitter.completed(offers, found.y, found.payment)
        bound[piece] = prices.payment + total(surplus_bound(scenario, bit_weights, most_w, prices.x, prices.y))
    return bound


def priced_infeasible(scenario: Scenario, channels: Channels, alone_w: PerUser) -> Mask:
    """Whether, at some prices, just meeting the thresholds costs the users more than they can pay together."""
    infeasible = np.zeros(len(channels), bool)
    for piece in _pieces(scenario, len(channels)):
        transmitter, offers = Transmitter(scenario, channels[piece]), feasible_offers(scenario, alone_w[piece])
        hopeless = np.isinf(offers.value.max(-1, keepdims=True))
        offers = offers._replace(value=np.where(hopeless, 0.0, offers.value))
        first = scenario.num_users / (alone_w[piece] + scenario.noise_w)
        found = transmitter.search(
            Offers(*(field[..., ::4] for field in _cheapest_first(offers))), first, first, SOFTNESS / 4
        )
        prices, slack = transmitter.completed(offers, found.y, found.payment)
        infeasible[piece] = hopeless.any((1, 2)) | (slack < -_ROUNDING * prices.payment)
    return infeasible


def _cheapest_first(offers: Offers) -> list[Real]:
    """The offers with the possible ones first, so that a thinned list still has one."""
    order = np.argsort(-offers.value, axis=-1, kind="stable")
    return [np.take_along_axis(field, order, -1) for field in offers]
