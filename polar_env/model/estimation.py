"""What an estimate says about the true channel."""

from polar_env.arrays import Channels, PerUser, squared
from polar_env.model.scenario import ScenarioLike, as_scenario


def posterior(scenario: ScenarioLike, estimates: Channels) -> tuple[Channels, PerUser]:
    """The mean of the true channel given its estimate, and the variance of one entry about that mean.

    With ε the normalised error, Ĝ = G + E has 1 + ε times the power of G. Taking G's entries as independent and of
    zero mean, which holds no assumption about the channel model, the mean is Ĝ/(1 + ε) and the variance is
    ε·mean|Ĝ_k|²/(1 + ε)². Without an estimation error they are Ĝ and 0.

    Args:
        scenario: a scenario or a preset's name.
        estimates: Ĝ [..., K, N, 2, 2], NumPy or torch.

    Returns:
        The mean [..., K, N, 2, 2] and the variance [..., K].

    Examples:
        >>> import numpy as np
        >>> from polar_env import Scenario
        >>> mean, variance = posterior(Scenario(estimation_nmse_db=0), np.ones((4, 16, 2, 2), complex))
        >>> float(mean[0, 0, 0, 0].real), float(variance[0])
        (0.5, 0.25)
    """
    nmse_db = as_scenario(scenario).estimation_nmse_db
    if nmse_db is None:
        return estimates, 0.0 * abs(estimates[..., 0, 0, 0])
    error = 10 ** (nmse_db / 10)
    mean = estimates / (1 + error)
    return mean, error * squared(mean).mean((-3, -2, -1))
