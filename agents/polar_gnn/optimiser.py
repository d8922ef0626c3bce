"""The graph network from channels to a design. Its nodes are the users, and all its layers share their weights.

In a layer, beams are formed, and each user sees how it fares and hears from the users that it overlaps or harms. It
then sets its `Controls`: its power, its beam weight, and how the polarizations climb.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from agents.polar_gnn.beams import MOST_LOG_WEIGHT, Beamformer, Controls, Draws, Precoding, Reception, State
from agents.polar_gnn.layers import constants, diagonal, for_tensors, mlp, squared
from agents.training.gradient_cap import capped
from polar_env import Scenario
from polar_env.closed_forms.split import joint_splits
from polar_env.model.link import sinr_terms_w
from polar_env.model.objectives import SUM_RATE_TERMS
from polar_env.model.score import score_powers

WIDTH, STEPS_A_LAYER, LAST_POWER_ROUNDS = 32, 2, 3


class Choice(NamedTuple):
    """Designs for the plain problem, and the model's score of the powers that are expected of them."""

    beams: Tensor
    angles: Tensor
    splits: Tensor
    reward: Tensor
    feasible: Tensor


class Optimiser(Beamformer):
    """For a plain scenario. Its parameters do not depend on the scenario."""

    demands: Tensor
    rate_thresholds: Tensor
    rate_weights: Tensor

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self.embed, self.update = mlp(16, WIDTH, WIDTH), mlp(4 * WIDTH + 18, 2 * WIDTH, WIDTH)
        self.read = mlp(WIDTH, WIDTH, len(Controls._fields), quiet=True)
        self.price_rate = nn.Parameter(torch.tensor(0.4))
        self.embed.get_parameter("0.weight").data[:, -2:] = (
            0  # Weights that never met a battery or a queue ignore them.
        )
        terms, users = self.parts.objective.terms or SUM_RATE_TERMS, scenario.num_users
        weights, rates = scenario.rate_weights / scenario.rate_weights.mean(), scenario.rate_thresholds
        demands = [
            *(weights - 1, np.log(weights + 0.05), np.log1p(rates), rates > 0, self.needs_w.numpy() > 0),
            *(math.log1p(scenario.rate_penalty) / 2, math.log1p(scenario.harvest_penalty) / 2),
            *(terms.least_weight > 0, terms.saving_weight > 0, self.parts.receiver.switches_time),
            math.log1p(terms.cost_per_w * scenario.max_power_w / terms.fixed_cost),
            *(math.log(users / scenario.num_antennas), math.log(users) - 1),
            math.log1p(100 * scenario.csi_uncertainty) / 2,
        ]
        stacked = np.stack(np.broadcast_arrays(*demands), -1)
        constants(self, demands=stacked, rate_thresholds=rates, rate_weights=weights)

    def first_angles(self, draws: Draws, starts: int) -> Tensor:
        """[n, starts, 2, N + K]. A user counts for more when its harvester would take much of the power."""
        hunger = (self.scenario.num_users * self.needs_w / draws.gains_w).clamp(max=3)
        return self.polarizations.aligned(draws.channels, self.rate_weights + hunger, starts)

    def forward(self, draws: Draws, storage: Tensor, angles: Tensor, layers: int, strict: bool = False) -> list[Choice]:
        """A design, for batteries and queues [n, K, 2] and the angles to start from.

        The network learns to miss a threshold by a hair where that pays. With `strict` there is a second design, which
        gives its full power to every threshold that got most of it.
        """
        polarizations, turning = self.polarizations, layers - 1 - layers // 6
        if not polarizations.tilts:
            draws = draws._replace(channels=draws.channels * polarizations.amplitudes(polarizations.home[None]))
        demands = hidden = self.embed(torch.cat([self.demands.expand(len(storage), -1, -1), storage], -1))
        state = self.first_state(draws, angles, hidden)
        for layer in range(layers):
            precoding, reception = self.receive(draws, state)
            features, residual = self.features(draws, precoding, reception, layers - layer)
            heard = torch.cat([features, hidden, *self.messages(precoding, reception, hidden)], -1)
            hidden = nn.functional.layer_norm(hidden + self.update(heard) + 0.3 * demands, (WIDTH,))
            controls, log_prices = Controls(*self.read(hidden).unbind(-1)), state.log_prices
            log_weights = state.log_weights + controls.weight + 3 * (controls.weight_rate - 0.5).sigmoid() * residual
            if reception.antenna_load is not None:
                log_prices = (log_prices + self.price_rate * (reception.antenna_load + 0.05).log()).clamp(0, 5)
            log_shares = state.log_shares + controls.share
            state = State(state.angles, state.step, reception.powers, log_shares, log_weights, log_prices, controls)
            if polarizations.turns and layer < turning:
                state = self.turn(draws, precoding, state)
            angles = polarizations.applied(state.angles) if layer == turning - 1 else state.angles
            state = state._replace(angles=capped(angles))
        choices = [self.choice(draws, state)]
        if strict:
            decodes, harvests = (gate + 3 * (gate > -0.5) for gate in (controls.decodes, controls.harvests))
            opened = controls._replace(decodes=decodes, harvests=harvests)
            choices.append(self.choice(draws, state._replace(controls=opened)))
        return choices

    def first_state(self, draws: Draws, angles: Tensor, hidden: Tensor) -> State:
        """Equal powers, and `rzf`'s beam weights, lowered for hungry users."""
        users = self.scenario.num_users
        error_w = 0 if draws.error is None else draws.gains_w * diagonal(draws.error[:, :, 0]).real.mean(-1)
        log_weights = (draws.gains_w / (users * (self.noise_w + error_w)) + 1).log().clamp(max=MOST_LOG_WEIGHT)
        log_weights = log_weights - (users * self.needs_w / draws.gains_w).clamp(max=1) * (log_weights - 1).relu()
        powers, controls = torch.full_like(log_weights, 1 / users), Controls(*self.read(hidden).unbind(-1))
        log_shares = ((self.rate_weights + 1e-3) * powers).log()
        return State(angles, 0 * angles, powers, log_shares, log_weights, 0 * angles[:, 0, :-users], controls)

    def features(self, draws: Draws, precoding: Precoding, reception: Reception, left: int) -> tuple[Tensor, Tensor]:
        """How each user fares, in ratios alone, with so many layers left; and how far its λ is from stationary.

        At a stationary point M_kk = 1/(1 + m), where m is the signal that makes up for a unit of interference.
        """
        users, decoder_w = self.scenario.num_users, self.scenario.decoder_noise_w
        _, powers, _, signal_w, rest_w, spread, _ = reception
        useful_w, disturbing_w = for_tensors(sinr_terms_w)(self.scenario, signal_w, rest_w)
        hunger, least_w = self.needs_w / (signal_w + rest_w), (self.sinrs + 1e-3) * decoder_w
        splits = torch.maximum(1 - hunger, least_w / torch.maximum(useful_w - self.sinrs * disturbing_w, 10 * least_w))
        rates = for_tensors(self.parts.receiver.rates)(useful_w, disturbing_w, splits)
        sinrs, own_mixing = useful_w / (disturbing_w + decoder_w / splits), diagonal(precoding.mixing).real.abs()
        harvesting = (1 - splits) * sinrs * (decoder_w / (signal_w + rest_w)) / (splits.square() + 1e-10)
        residual = (((1 + sinrs) / (1 + harvesting) * own_mixing + 1e-9).log() / 2).tanh()
        gains, levels = diagonal(precoding.gram).real + 1e-6, rates / (self.rate_weights + 1e-3)
        gains_w = gains * draws.gains_w + 1e-3 * self.noise_w
        ratios, floors = zip(
            (gains, 1e-3),
            (gains_w / (1e3 * self.noise_w), 1e-5),
            (users * powers, 1e-3),
            (signal_w / gains_w / (powers + 1e-6), 1e-3),
            (rest_w / self.noise_w, 0.5),
            (hunger, 0.01),
            (users * self.needs_w / gains_w, 0.01),
            (signal_w / rest_w / 100, 1e-4),
            (10 * spread, 0.3),
            (powers.sum(1, True).expand_as(powers), 1e-3),
            (10 * own_mixing, 1e-4),
            (3 * splits, 0.01),
            strict=True,
        )
        logs = 0.6 * (torch.stack(ratios) + powers.new_tensor(floors)[:, None, None]).log().clamp(max=10)
        margins = torch.stack([4 - 4 * hunger, rates - self.rate_thresholds, levels - levels.amin(1, True)]).tanh()
        plain = torch.stack([2 * residual, rates / 4 - 1, torch.full_like(rates, 1.5 - math.log(left))])
        return torch.cat([logs, margins, plain]).permute(1, 2, 0).contiguous(), residual

    def messages(self, precoding: Precoding, reception: Reception, hidden: Tensor) -> list[Tensor]:
        """The others' states, weighted by how their channels overlap the user's, by its harm to them, and equally."""
        gains = diagonal(precoding.gram).real + 1e-6
        overlap = squared(precoding.gram) / (gains[:, None] * gains[..., None]) * self.others
        harm = (reception.interference_w / (reception.rest_w + self.scenario.decoder_noise_w)[..., None]).mT
        return [overlap @ hidden, harm @ hidden, hidden.mean(1, True).expand_as(hidden)]

    def turn(self, draws: Draws, precoding: Precoding, state: State) -> State:
        """A few steps of the polarizations, with momentum."""
        each, controls = self.polarizations.at_both_ends, state.controls
        rates = 2 * each(controls.antenna_rate, controls.user_rate).sigmoid() * self.polarizations.free
        momenta = each(controls.antenna_momentum, controls.user_momentum).sigmoid()
        emphasis = (controls.emphasis + (state.powers + 1e-4).log()).softmax(-1)
        draws = draws._replace(error=precoding.error)  # Too dear to project on the users' polarizations at each step.
        for taken in range(STEPS_A_LAYER):
            precoding = self.precode(draws, state) if taken else precoding
            step = rates * self.slopes(precoding, state, emphasis) + momenta * state.step
            state = state._replace(angles=state.angles + step, step=step)
        return state

    def choice(self, draws: Draws, state: State) -> Choice:
        """The last beams, and the model's best splits for a signal that is less a margin if uncertain or storable."""
        scenario, controls, (_, reception) = (
            self.scenario,
            state.controls,
            self.receive(draws, state, LAST_POWER_ROUNDS),
        )
        margin = 2.5 * controls.margin.exp() * reception.spread + controls.saving * (scenario.battery_slots > 0)
        signal_w, rest_w = reception.signal_w.double(), reception.rest_w.double()
        powers_w = reception.powers * scenario.max_power_w
        sent_w = powers_w.double().sum(1)
        splits = for_tensors(joint_splits)(scenario, signal_w * torch.exp(-margin), rest_w, None, sent_w)
        if draws.error is not None:
            splits = splits + (1 - splits) * torch.sigmoid(2 * controls.least_split - 4)
        with torch.no_grad():
            expected = for_tensors(score_powers)(scenario, signal_w, rest_w, splits, sent_w)
        beams = reception.directions * powers_w.sqrt()[..., None]
        return Choice(beams, state.angles, splits, expected.reward, expected.feasible)
