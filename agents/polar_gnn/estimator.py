"""From noisy pilots to the channel's mean and its error's covariance.

The prior on a user's channel is a *spectrum*: a power for each direction of a grid, on each of two pairs of port axes.
A network refines the spectrum in rounds of sparse Bayesian learning, and the filters that follow from it are exact.
"""

import numpy as np
import torch
from torch import Tensor, nn

from agents.estimators.estimate import observed_axes
from agents.polar_gnn.layers import along_first_axis, constants, mlp, squared
from polar_env import Scenario

ROUNDS, OVERSAMPLING, HIDDEN = 5, 3, 4
FEATURES = 3 * HIDDEN + 13
LEAST_SNR, MOST_SNR = 0.05, 1e3
_AXES = np.array([[1, 0, 0, 1], [0, 1, -1, 0], [1, 0, 0, -1], [0, 1, 1, 0]]).T / 2**0.5
"""The port axes begin as those that a rolled device's line of sight has, and the other two."""


class Estimator(nn.Module):
    """Works on channels [n, K, N, 2, 2] in units of their noise. Its parameters do not depend on the scenario.

    On a symmetric array one unitary matrix makes every steering vector real, and with them every covariance. That is
    then a Toeplitz plus a Hankel matrix, whose entries `lags` picks from the spectrum's Fourier coefficients.
    """

    to_real: Tensor
    steering: Tensor
    to_lags: Tensor
    lags: Tensor
    overlaps: Tensor
    directions: Tensor
    observed: Tensor

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        self.port_axes = nn.Parameter(torch.view_as_real(torch.tensor(_AXES + 0j, dtype=torch.complex64)))
        self.prior, self.read = mlp(3, 16, HIDDEN + 2, quiet=True), mlp(FEATURES, 24, 8, quiet=True)
        self.rounds = nn.ModuleList(mlp(FEATURES, 24, HIDDEN + 2, quiet=True) for _ in range(ROUNDS))
        sides, self.antennas = (scenario.antennas_x, scenario.antennas_z), scenario.num_antennas
        grid = [np.linspace(-1, 1, OVERSAMPLING * side if side > 1 else 1, False) * (side > 1) for side in sides]
        directions = _grid(*grid)
        directions = directions[np.linalg.norm(directions, axis=1) < 1.2]  # Beyond 1, they are aliases or nothing.
        positions = _grid(*(np.arange(side) - (side - 1) / 2 for side in sides))
        lags, index = np.unique((positions[:, None] - positions).reshape(-1, 2), axis=0, return_inverse=True)
        at_antennas, at_lags, eye = np.pi * positions @ directions.T, np.pi * directions @ lags.T, np.eye(self.antennas)
        steering = (np.cos(at_antennas) + np.sin(at_antennas)) / self.antennas**0.5
        overlaps = (steering.T @ steering) ** 4
        constants(
            self,
            to_real=((1 - 1j) * eye + (1 + 1j) * eye[::-1]) / 2,
            steering=steering,
            overlaps=overlaps / overlaps.sum(0),
            to_lags=np.hstack([np.cos(at_lags), np.sin(at_lags)]),
            directions=np.column_stack([abs(directions[:, 0]), directions[:, 1], np.linalg.norm(directions, axis=1)]),
            observed=observed_axes(scenario),
        )
        index = index.reshape(eye.shape)
        self.register_buffer("lags", torch.tensor(np.append(index, index[:, ::-1] + len(lags))), persistent=False)

    def forward(self, seen: Tensor) -> tuple[Tensor, Tensor]:
        """The mean, and the covariance [n, K, N, N] of the error in one pair of polarizations."""
        axes = self.axes()
        # Of each pair of axes, pilots through a fixed end show only this share.
        shares = squared(self.observed.mH @ axes).sum(0).view(2, 2).mean(1).view(2, 1, 1, 1, 1) + 1e-6
        columns = self.columns(seen, axes) * shares.rsqrt()
        features, inverse, _ = self.refine(columns)
        _, _, spectrum, whole = along_first_axis(self.read, features).chunk(4)
        wiener = torch.eye(self.antennas, device=seen.device) - inverse
        mean = wiener @ columns
        error = whole.mean(-1).exp()[..., None, None] * wiener + self.covariance(torch.exp(2 * spectrum - 3))
        weights = (mean.detach().square().sum((3, 4)) + 1e-9).log().softmax(0)  # The polarizations follow the mean.
        error = self.to_real.mH @ ((weights[..., None, None] * error).sum(0) + 0j) @ self.to_real
        mean = torch.view_as_complex((mean * (shares / 2).sqrt()).movedim(0, 3).reshape(*seen.shape[:3], 4, 2))
        return (self.to_real.mH @ mean @ axes.mT).view_as(seen), error

    def axes(self) -> Tensor:
        """Four orthonormal columns."""
        return torch.linalg.qr(torch.view_as_complex(self.port_axes)).Q

    def columns(self, seen: Tensor, axes: Tensor) -> Tensor:
        """Real numbers [2, n, K, N, 4] with noise of variance 1, for each pair of axes."""
        parts = torch.view_as_real(self.to_real @ seen.flatten(3) @ (2**0.5 * axes.conj()))
        return parts.reshape(*seen.shape[:3], 2, 4).movedim(3, 0).contiguous()

    def covariance(self, spectrum: Tensor) -> Tensor:
        """[..., N, N] for powers [..., D]. Those of 1 give about the identity."""
        entries = (self.to_lags.mT @ spectrum.flatten(0, -2).mT / spectrum.shape[-1]).index_select(0, self.lags)
        return torch.add(*entries.chunk(2)).mT.reshape(*spectrum.shape[:-1], self.antennas, self.antennas)

    def beamformed(self, matrix: Tensor) -> Tensor:
        """aᵀMa for each direction's steering vector a: the adjoint of `covariance`."""
        entries = matrix.flatten(-2).flatten(0, -2).mT.repeat(2, 1)
        sums = entries.new_zeros(self.to_lags.shape[1], entries.shape[1]).index_add(0, self.lags, entries)
        return (sums.mT @ self.to_lags.mT / self.antennas).unflatten(0, matrix.shape[:-2])

    def refine(self, columns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each direction's features [·, n, K, D], the columns' inverse covariance, and the spectrum's logarithm.

        A direction's *surprise* is the power found there over what the spectrum expects. Sparse Bayesian learning
        multiplies the spectrum by it, and the network corrects that from the direction, its neighbours and the mean.
        """
        level = (columns.square().mean((0, 3, 4)) - 1).clamp(min=LEAST_SNR)[..., None]
        logs, hidden = self.prior(self.directions).mT[:, None, None].expand(-1, *level.shape[:2], -1).split([2, HIDDEN])
        for update in (*self.rounds, None):
            spectrum = level * logs.exp()
            inverse = torch.linalg.inv(self.covariance(spectrum) + torch.eye(self.antennas, device=level.device))
            found = torch.linalg.vecdot(*2 * [(inverse @ columns).movedim(-1, 0).contiguous() @ self.steering], dim=0)
            expected = self.beamformed(inverse).clamp(min=1e-6)
            surprise = (found / (4 * expected) + 1e-3).log()
            own = torch.cat([surprise, spectrum * expected / 4, hidden])
            shared = torch.cat([own[2:].mean(3, True), level.log()[None] / 2]).expand(-1, *logs.shape[1:])
            features = torch.cat([logs / 3, own, own @ self.overlaps, shared])
            if update is not None:
                more, change = along_first_axis(update, features).split([2, HIDDEN])
                logs = logs + 0.6 * surprise + 0.4 * surprise.mean(0) + 2 * more
                logs, hidden = 9 * (logs / 9).tanh(), hidden + change
        return features, inverse, logs


def _grid(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    return np.stack(np.meshgrid(x, z, indexing="ij"), -1).reshape(-1, 2)
