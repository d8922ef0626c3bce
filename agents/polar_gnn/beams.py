"""What the network's choices do: beams, powers and the slopes of the polarizations. Nothing here is learned."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from agents.polar_gnn.layers import constants, diagonal, energy, for_tensors, phasor, squared
from agents.polar_gnn.polarizations import Polarizations, port_weights
from polar_env import Scenario
from polar_env.closed_forms.beams import mixing_matrix
from polar_env.model.components import components_of

MOST_LOG_WEIGHT = 10.0
"""Caps log(λ_k‖h_k‖²), so that single precision can invert the beams' matrix."""
SLACK = 1.01
"""The powers aim this far above the thresholds, since the interference moves with them."""


class Controls(NamedTuple):
    """What each user sets in a layer, [n, K]. At 0, each leaves a sensible classical rule."""

    share: Tensor  # Added to the log of its share of the spare power.
    decodes: Tensor  # How much of its rate threshold is given power first,
    harvests: Tensor  # and how much of its harvester's need next.
    spend: Tensor  # How much of the spare power is sent, where the objective can save it.
    weight: Tensor  # Added to the log of its beam weight λ,
    weight_rate: Tensor  # beside a step of this size towards a stationary λ.
    emphasis: Tensor  # Its weight in the objective that the polarizations climb.
    antenna_rate: Tensor
    antenna_momentum: Tensor
    user_rate: Tensor
    user_momentum: Tensor
    error_weight: Tensor  # How hard the beams avoid its estimation error,
    error_slope: Tensor  # and how hard the antennas' polarizations do.
    margin: Tensor  # Of its harvester, against that error.
    least_split: Tensor
    saving: Tensor  # How much more than its need it harvests, if it has a battery.


class Draws(NamedTuple):
    """What the layers work on. Each user's channel is scaled to a norm of about 1, and `gains_w` has its size."""

    channels: Tensor  # [n, 4, K, N], with the ports row by row.
    gains_w: Tensor
    error: Tensor | None  # Its covariance: [n, K, 1, N, N] if all ports are alike, or 16 with the user's ports first.

    def rows(self, index: Tensor) -> "Draws":
        """Some of the draws."""
        return Draws(self.channels[index], self.gains_w[index], None if self.error is None else self.error[index])


class State(NamedTuple):
    """What one layer hands to the next."""

    angles: Tensor
    step: Tensor
    powers: Tensor  # As shares of the budget.
    log_shares: Tensor
    log_weights: Tensor
    log_prices: Tensor  # [n, N]: log ν, which rises at an antenna that would pass its limit.
    controls: Controls


class Precoding(NamedTuple):
    """Regularised beams: the rows of MᵀD⁻¹h. With C_k the covariance of h_k's error, D = diag(ν) + Σ λ_k C_k."""

    h: Tensor
    by_antenna: Tensor  # The part of h that passes the antennas' second port,
    by_user: Tensor  # and the part that passes the users'.
    whitened: Tensor  # D⁻¹h.
    gram: Tensor  # Γ = hᴴD⁻¹h.
    mixing: Tensor  # M = (I + diag(λ)Γ)⁻¹.
    error: Tensor | None  # `Draws.error` at the users' polarizations, [n, K, 1 or 4, N, N].
    weighted_error: Tensor | None  # Σ λ_k C_k, split by the antennas' port.


class Reception(NamedTuple):
    """What the users can expect of the beams."""

    directions: Tensor
    powers: Tensor
    interference_w: Tensor  # [n, k, j]: of beam j at user k.
    signal_w: Tensor
    rest_w: Tensor  # Interference plus noise.
    spread: Tensor  # The relative deviation of the received power.
    antenna_load: Tensor | None  # Under an antenna limit, the factor by which each antenna would be over it.


class Beamformer(nn.Module):
    """For a plain scenario."""

    sinrs: Tensor
    needs_w: Tensor
    others: Tensor

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        self.scenario, self.parts, self.polarizations = scenario, components_of(scenario), Polarizations(scenario)
        self.noise_w, thresholds = scenario.noise_w + scenario.decoder_noise_w, self.parts.thresholds
        each = np.ones(scenario.num_users)
        sinrs = each * (scenario.rate_penalty > 0) * np.minimum(thresholds.sinr, 1e8)
        # At a harvester's ceiling the last tenth takes without end, so the need stops short of it.
        needs_w = np.minimum(thresholds.input_w, 1.12 * thresholds.input_for(0.9))
        needs_w = each * (scenario.harvest_penalty > 0) * np.minimum(needs_w, 1e8 * self.noise_w)
        constants(self, sinrs=sinrs, needs_w=needs_w, others=1 - np.diag(each))

    def scaled(self, channels: Tensor, error: Tensor | None) -> Draws:
        """From G [n, K, N, 2, 2], and its error's covariance."""
        sizes = energy(channels.flatten(2)) / 4 + 1e-30
        unit = (channels.flatten(3) * sizes.rsqrt()[..., None, None]).permute(0, 3, 1, 2).contiguous()
        gains_w = sizes * (self.scenario.max_power_w * self.parts.user_polarization.gain)
        return Draws(unit, gains_w, None if error is None else error * (1 / sizes + 0j)[..., None, None, None])

    def precode(self, draws: Draws, state: State) -> Precoding:
        """Tilts that cannot change must already be in the channels."""
        channels, counts, users = draws.channels, self.polarizations.counts, self.scenario.num_users
        if self.polarizations.tilts:
            channels = channels * self.polarizations.amplitudes(state.angles)
        (vv, vh, hv, hh), (e, q) = channels.unbind(1), phasor(state.angles[:, 1, None]).split(counts, -1)
        vh, hh = vh * q.mT, hh * q.mT
        by_antenna, by_user = (hv + hh) * e, vh + hh * e
        h = whitened = vv + vh + by_antenna
        weights = (MOST_LOG_WEIGHT - nn.functional.softplus(MOST_LOG_WEIGHT - state.log_weights)).exp()
        error, weighted = draws.error, None
        if error is not None or self.scenario.antenna_power_dbm is not None:
            prices = torch.exp(state.log_prices - state.log_prices.mean(1, True))
            whitened = h / prices[:, None]
        if error is not None:
            e, q = port_weights(state.angles).split(counts, -1)
            if error.shape[2] == 16:
                pairs = (q.mT[..., None] * q.mH[..., None, :]).flatten(2)
                error = (pairs[:, :, None] @ error.view(len(h), users, 4, -1)).view_as(error[:, :, :4])
            weighted = (weights * state.controls.error_weight.exp() + 0j)[:, None] @ error.flatten(2)
            weighted = _by_port(weighted.view_as(error[:, :1]), e)[:, 0]
            whitened = torch.linalg.solve(torch.add(*weighted.unbind(1)) + prices.diag_embed(), h.mT).mT
        gram = h.conj() @ whitened.mT
        # Below 0, λ turns the other beams towards a harvester. Gershgorin's theorem says how far it safely can.
        mixing = for_tensors(mixing_matrix)(gram, weights - 0.99 / (squared(gram) + 1e-12).sqrt().sum(-1))
        return Precoding(h, by_antenna, by_user, whitened, gram, mixing, error, weighted)

    def receive(self, draws: Draws, state: State, rounds: int = 1) -> tuple[Precoding, Reception]:
        """Form the beams, and give them their powers in so many rounds."""
        precoding, powers = self.precode(draws, state), state.powers
        directions = precoding.mixing.mT @ precoding.whitened
        directions = directions * (energy(directions) + 1e-18).rsqrt()[..., None]
        gains, leaked = squared(precoding.h.conj() @ directions.mT), None
        if precoding.error is not None:
            error = _by_port(precoding.error, port_weights(state.angles[..., : directions.shape[2]]))
            outer = (directions.conj()[..., None] * directions[..., None, :]).flatten(2)
            leaked = (torch.add(*error.unbind(2)).flatten(2) @ outer.mT).real.clamp(min=0)
        gains_w = (gains if leaked is None else gains + leaked) * draws.gains_w[..., None]
        own_w, cross_w, load = diagonal(gains_w), gains_w * self.others, None
        for _ in range(rounds):
            powers = self.allocate(own_w, (cross_w * powers[:, None]).sum(-1) + self.scenario.noise_w, state)
        if self.scenario.antenna_power_dbm is not None:
            limit = 10 ** ((self.scenario.antenna_power_dbm - self.scenario.max_power_dbm) / 10)
            sent = (powers[:, None] @ squared(directions))[:, 0] / limit
            powers, load = powers / sent.amax(1, True).clamp(min=1), sent / sent.mean(1, True).clamp(min=1)
        spread, interference_w = 0 * powers, cross_w * powers[:, None]
        if leaked is not None:
            gains, leaked = gains * powers[:, None], leaked * powers[:, None]
            spread = ((leaked * (2 * gains + leaked)).sum(-1) / ((gains + leaked).sum(-1) + 1e-9) ** 2 + 1e-6).sqrt()
        rest_w = interference_w.sum(-1) + self.scenario.noise_w
        return precoding, Reception(directions, powers, interference_w, own_w * powers, rest_w, spread, load)

    def allocate(self, own_w: Tensor, rest_w: Tensor, state: State) -> Tensor:
        """The power goes first to the rate thresholds, then to the harvesters, and what is left by the shares.

        With the SINR threshold γ, a signal S just meets both thresholds when γσ²_id/(S - γI) + need/(S + I) = 1.
        """
        controls, rest, need = state.controls, rest_w / self.noise_w, self.needs_w * (SLACK / self.noise_w)
        sinr = SLACK * self.sinrs * torch.sigmoid(3 * controls.decodes + 3)
        decoder = sinr * (self.scenario.decoder_noise_w / self.noise_w)
        middle = (1 + sinr) * rest + decoder - need
        more = ((middle.square() + 4 * decoder * need + 1e-4).sqrt() - middle).clamp(min=0) / 2
        signals = torch.stack([sinr * rest + decoder, more])
        # Neither asks for more than the whole budget, but its gradient goes on.
        to_decode, to_harvest = signals / torch.maximum(own_w / self.noise_w + 1e-4, signals.detach())
        to_decode = to_decode / (to_decode.sum(1, True) / 0.98).clamp(min=1)
        to_harvest = to_harvest * torch.sigmoid(3 * controls.harvests + 3)
        left, wanted = 1 - to_decode.sum(1, True), to_harvest.sum(1, True)
        spare = (left - wanted).clamp(min=0)
        if self.parts.objective.scales_power:
            spare = spare * torch.sigmoid(4 * controls.spend.mean(1, True) - 3)
        shares = state.log_shares.softmax(1)
        return to_decode + to_harvest * (left / torch.maximum(wanted, left)) + spare * shares + 1e-9

    def slopes(self, precoding: Precoding, state: State, emphasis: Tensor) -> Tensor:
        """Each angle's gradient over its curvature, which is about the sine of the turn to its best value.

        The gradient is that of the power which the beams could save, with beam k counted as `emphasis` [n, K] says.
        """
        h, by_antenna, by_user, whitened, gram, mixing, _, error = precoding
        users, energies = h.shape[1], (mixing.conj() * (gram @ mixing)).sum(1).real
        for_gram = (mixing * (emphasis / (energies.abs() + 1e-18))[:, None]) @ mixing.mH
        for_h = for_gram @ whitened.conj()
        whole = for_h * h
        wholes = torch.cat([whole.sum(1), whole.sum(2)], 1)
        seconds = torch.cat([(for_h * by_antenna).sum(1), (for_h * by_user).sum(2)], 1)
        own, weights = (by_antenna * (for_gram @ by_antenna.conj())).sum(1).real, diagonal(for_gram).real
        if whitened is not h:
            kept = diagonal(gram).real / (energy(h) + 1e-12)
            own, weights = own * kept.mean(1, True), weights * kept
        at_users = weights.square() * squared(((h - by_user).conj() * by_user).sum(2))
        squared_curvatures = torch.cat([(seconds.real[:, :-users] - own).square(), at_users], 1)
        if error is not None:
            scale = state.controls.error_slope.mean(1, True).exp()[..., None]
            leaks = nn.functional.pad(scale * (error * (for_h.mT @ whitened)[:, None]).sum(-1), (0, users))
            wholes, seconds = wholes - leaks.sum(1), seconds - leaks[:, 1]
        of_phases = wholes.imag / 2 - seconds.imag
        squared_curvatures = squared_curvatures + (0.15 * wholes.real).square() + 1e-14
        if not self.polarizations.tilts:
            return (of_phases * (of_phases.square() + squared_curvatures).rsqrt())[:, None]
        polar = state.angles[:, 0]
        of_tilts = (seconds.real - wholes.real * (polar / 2).sin().square()) * polar.sin() / (polar.sin() ** 2 + 0.01)
        slopes = torch.stack([of_tilts, of_phases], 1) * self.polarizations.free
        return slopes * (slopes.square().sum(1) + squared_curvatures).rsqrt()[:, None]


def _by_port(error: Tensor, e: Tensor) -> Tensor:
    """The covariance of h's error, split by the antennas' port [..., 2, N, N], from that of their ports' errors."""
    if error.shape[2] == 1:
        return error * (e[..., None] * e.conj()[..., None, :])[:, None]
    pairs = e[:, None, :, None, :, None] * e.conj()[:, None, None, :, None, :]
    return torch.add(*(error.unflatten(2, (2, 2)) * pairs).unbind(3))
