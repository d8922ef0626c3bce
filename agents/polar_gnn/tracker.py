"""One-round sounding: remembering the channel from slot to slot, and choosing what to measure next."""

import math

import torch
from torch import Tensor, nn

from agents.polar_gnn.beams import Draws
from agents.polar_gnn.estimator import LEAST_SNR, Estimator
from agents.polar_gnn.layers import along_first_axis, constants, diagonal, mlp, phasor, squared
from agents.polar_gnn.polarizations import Polarizations
from polar_env import Scenario

REFRESH_EVERY, SPECTRUM_MEMORY = 4, 0.5
"""The spectrum is found afresh in each of the first so many slots, and then once in so many. It keeps half the last."""


class Tracker(nn.Module):
    """A Kalman filter of all 4N entries of each user's channel, in units of the noise.

    The estimator finds the spectrum of the filtered channel, and from it the prior and the drift in a slot.
    """

    memory: tuple[Tensor, Tensor] | None = None
    """The mean [n, K, 4N, 1], port by port, and its covariance."""
    spectrum: Tensor
    drift: Tensor
    """The covariance of the part of the channel that fades."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        self.correlation = scenario.fading_correlation
        self.inflate, self.sharpness = mlp(1, 8, 1, quiet=True), nn.Parameter(torch.tensor(1.3))

    def forward(self, estimator: Estimator, seen: Tensor, weights: Tensor, slot: int) -> tuple[Tensor, Tensor]:
        """The mean, and the error as `Draws` has it, after pilots through the ports' `weights` [n, K, 4, N]."""
        n, users, _, antennas = weights.shape

        def measured(x: Tensor) -> Tensor:
            return (weights[..., None] * x.view(n, users, 4, antennas, -1)).sum(2)

        def as_channels(x: Tensor) -> Tensor:
            return x.view(n, users, 4, antennas).mT.unflatten(-1, (2, 2))

        innovation = (weights * seen.flatten(3).mT).sum(2)[..., None]
        if self.memory is None:
            mean, covariance = seen.new_zeros(n, users, 4 * antennas, 1), self.prior(estimator, 2 * seen, slot)
        else:
            mean, covariance = self.correlation * self.memory[0], self.correlation**2 * self.memory[1]
            if slot < REFRESH_EVERY or slot % REFRESH_EVERY == 0:
                self.drift = self.prior(estimator, as_channels(self.memory[0].detach()), slot)
            innovation = innovation - measured(mean)
            inflation = self.inflate((squared(innovation.detach()).mean(2) + 1e-6).log()).exp()[..., None]
            covariance = torch.addcmul(
                covariance, self.drift, inflation * (0.6 * (1 - self.correlation**2) + 1e-4) + 0j
            )
        cross = measured(covariance)
        lower = torch.linalg.cholesky_ex(measured(cross.mH.contiguous()) + torch.eye(antennas, device=seen.device)).L
        whitened = torch.linalg.solve_triangular(lower, torch.cat([cross, innovation], -1), upper=False)
        cross, innovation = whitened.split(4 * antennas, -1)
        self.memory = mean, covariance = mean + cross.mH @ innovation, covariance + (-cross).mH @ cross
        error = covariance.view(n, users, 2, 2, antennas, 2, 2, antennas).permute(0, 1, 3, 6, 2, 5, 4, 7)
        return as_channels(mean), error.flatten(2, 5).contiguous()

    def prior(self, estimator: Estimator, channels: Tensor, slot: int) -> Tensor:
        """A covariance [n, K, 4N, 4N]: in the first slot of channels like these, and later of their fading."""
        axes = estimator.axes()
        features, _, logs = estimator.refine(estimator.columns(channels, axes))
        shape = (self.sharpness * logs.logsumexp(0)).softmax(-1) * logs.shape[-1] + 0.02
        spectrum = shape * (2 * along_first_axis(estimator.read, features).chunk(4)[slot > 0]).exp()
        self.spectrum = spectrum.lerp(self.spectrum, SPECTRUM_MEMORY) if slot > 1 else spectrum
        spatial = estimator.covariance(self.spectrum * (squared(channels).mean((2, 3, 4)) + LEAST_SNR)[..., None])
        spatial = estimator.to_real.mH @ (spatial + 0j) @ estimator.to_real
        projectors = (axes[:, None] * axes.conj()).view(16, 2, 2).sum(-1)
        blocks = (projectors @ spatial.flatten(1)).view(4, 4, *spatial.shape[1:])
        return blocks.permute(2, 3, 0, 4, 1, 5).flatten(4).flatten(2, 3)


class Sounder(nn.Module):
    """Moves some way from the design's polarizations to those of the greatest gain, and steps aside from there.

    The side alternates from slot to slot and from antenna to antenna, so that both ports of each end are seen.
    """

    sides: Tensor
    slot = 0
    sounded: Tensor
    """The angles of the coming pilots."""
    start: Tensor
    """The angles that the optimiser then begins from."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        self.read = mlp(3, 16, 6, quiet=True)
        board = [(-1) ** (x + z) for x in range(scenario.antennas_x) for z in range(scenario.antennas_z)]
        constants(self, sides=board + [1] * scenario.num_users)

    def begin(self, polarizations: Polarizations, episodes: int) -> None:
        """The first pilots are the model's: every phase is π, which at a tilting end is ψ."""
        first = polarizations.home + polarizations.free[0] * polarizations.free.new_tensor([[0], [math.pi]])
        self.sounded = self.start = first.expand(episodes, -1, -1)
        self.slot = 0

    def forward(self, polarizations: Polarizations, draws: Draws, angles: Tensor, aligned: Tensor) -> None:
        assert draws.error is not None
        early, unknown = 0.75**self.slot, diagonal(draws.error.detach()[:, :, ::12]).real.sum((2, 3))
        apart = 1 - (aligned - angles.detach())[:, 1, -unknown.shape[1] :].cos()
        features = torch.stack([apart, (unknown.abs() + 1e-3).log() / 2 + 1, torch.full_like(apart, 2 * early)], -1)
        pull, size, kept = (polarizations.at_both_ends(*2 * x.movedim(-1, 0)) for x in self.read(features).split(2, -1))
        centre = angles + (pull + 2 * early - 1).sigmoid() * phasor(aligned - angles).angle()
        signs = torch.stack([0.5 * (-1) ** (self.slot // 2) * self.sides, (-1) ** self.slot * self.sides])
        offsets = 2.5 * (size + 2 * early - 2).sigmoid() * signs * polarizations.free
        polar, phases = polarizations.applied(centre + offsets).unbind(1)
        self.sounded = torch.stack([polar.clamp(0, math.pi), phases], 1)  # An action holds no tilt beyond these.
        self.start = centre + (kept + 1).sigmoid() * offsets
        self.slot += 1
