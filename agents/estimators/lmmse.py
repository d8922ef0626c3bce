"""`lmmse`: the linear estimator of least mean squared error, for the covariance of training draws."""

from collections.abc import Iterable

import numpy as np

from agents.estimators.estimate import Estimator
from polar_env import Scenario
from polar_env.arrays import TINY, Channels, Complex, Real, squared
from polar_env.data.sampler import ChannelSampler, generator
from polar_env.model.estimation import LEAST_PILOT_SNR

TRAINING_USERS, TRAINING_ANTENNAS = 2**14, 2**22
"""The model's training draws hold this many users, or fewer if their antennas would add up to more than the second."""
MOST_ENTRIES, MOST_NUMBERS = 256, 2**20
"""The most entries of a user that get a full covariance, and the most numbers in all such covariances."""
OWN_MARGIN = 1.5
"""A factor on the error along a user's own beam, since channels are not Gaussian. It was set on training draws."""


def training_draws(scenario: Scenario, seed: int) -> Iterable[Channels]:
    """Draws of the scenario's model, in pieces, from a stream that no evaluation uses."""
    count = -(-min(TRAINING_USERS, TRAINING_ANTENNAS // scenario.num_antennas) // scenario.num_users)
    exact = scenario.one_step().varied(estimation_nmse_db=None, pilot_power_dbm=None)
    return (draws.channels for draws in ChannelSampler(exact, generator(seed, "training")).chunks(count))


class Lmmse(Estimator):
    """Each user's channel has the training draws' covariance, times the mean gain that its own estimate shows.

    Users share one covariance, unless they have fixed positions. On a large array it is taken to be diagonal over the
    array's DFT beams, with a full matrix for each beam's ports.
    """

    def __init__(self, scenario: Scenario, training: Iterable[Channels]) -> None:
        super().__init__(scenario)
        ports, kinds = self.axes.shape[1], 1 if scenario.user_positions_m is None else scenario.num_users
        entries = ports * scenario.num_antennas
        self._full = entries <= MOST_ENTRIES and kinds * entries**2 <= MOST_NUMBERS
        sums, count = np.zeros((1, 1), complex), 0
        for channels in training:
            seen = self.on_axes(channels)
            blocks = self._blocks(seen / np.sqrt(squared(seen).mean((-2, -1), keepdims=True) + TINY))
            samples = np.moveaxis(blocks.reshape(-1, kinds, *blocks.shape[2:]), 0, -1)
            sums, count = sums + samples @ samples.conj().mT, count + samples.shape[-1]
        # As many white samples as a block has entries keep the covariance of a short file from ruling anything out.
        size = sums.shape[-1]
        powers, vectors = np.linalg.eigh((sums + size * np.eye(size)) / (count + size))
        by_port = np.moveaxis(vectors.reshape(*vectors.shape[:2], ports, -1, size), -1, 2)
        port_parts = (by_port.conj() @ by_port.mT).reshape(kinds, entries, ports * ports)
        self._powers, self._vectors, self._port_parts = (
            np.broadcast_to(each, (scenario.num_users, *each.shape[1:])) for each in (powers, vectors, port_parts)
        )

    def denoised(self, seen: Complex, users: slice) -> tuple[Complex, Real, Real]:
        gains = np.maximum(squared(seen).mean((-2, -1), keepdims=True) - 1, LEAST_PILOT_SNR)
        powers, vectors = gains * self._powers[users], self._vectors[users]
        kept = powers / (powers + 1)  # Also the error's variance along each eigenvector.
        coordinates = kept * (self._blocks(seen).conj()[..., None, :] @ vectors)[..., 0, :].conj()
        mean = self._entries((vectors @ coordinates[..., None])[..., 0]).reshape(seen.shape)
        energy = squared(mean).sum((-2, -1)) + TINY
        # The polarizations follow the mean, so the error on the ports counts as far as it lies along the mean's.
        port_error = (kept.reshape(*energy.shape, 1, -1) @ self._port_parts[users])[..., 0, :]
        others = (port_error * (mean @ mean.conj().mT).reshape(port_error.shape)).real.sum(-1) / seen.shape[-1]
        return mean, abs(others) / energy, OWN_MARGIN * (kept * squared(coordinates)).sum((-2, -1)) / energy

    def _blocks(self, seen: Complex) -> Complex:
        """[n, K, blocks, entries], with no correlation between blocks."""
        if self._full:
            return seen.reshape(*seen.shape[:2], 1, -1)
        grid = seen.reshape(*seen.shape[:3], self.scenario.antennas_x, -1)
        return np.fft.fft2(grid, norm="ortho").reshape(seen.shape).mT

    def _entries(self, blocks: Complex) -> Complex:
        if self._full:
            return blocks
        return np.fft.ifft2(blocks.mT.reshape(*blocks.mT.shape[:3], self.scenario.antennas_x, -1), norm="ortho")
