"""What an estimator gives a solver."""

from typing import NamedTuple

from polar_env.arrays import Channels, PerUser


class Estimate(NamedTuple):
    """The channels' mean given what was observed, and the error about it. The variances are None on a known channel."""

    mean: Channels
    """[n, K, N, 2, 2]."""
    variance: PerUser | None = None
    """[n, K]: the error's variance along the beams of the other users. For a white error it is that of an entry."""
    own_variance: PerUser | None = None
    """[n, K]: its variance along the user's own beam; None for a white error."""

    @property
    def single_variance(self) -> PerUser | None:
        """For a solver that plans for a white error: the geometric mean of the two."""
        if self.variance is None or self.own_variance is None:
            return self.variance
        return (self.variance * self.own_variance) ** 0.5
