"""What an estimate says about the true channel."""

from polar_env.arrays import Channels, PerUser, at_least, squared
from polar_env.model.components import components_of
from polar_env.model.pilots import Pilots
from polar_env.model.scenario import ScenarioLike, as_scenario

LEAST_PILOT_SNR = 0.05
"""A user's mean gain is taken to be at least this share of the noise, however little of it the pilots show."""


def pilots_of(scenario: ScenarioLike) -> Pilots | None:
    """The scenario's pilots, if it has any.

    Examples:
        >>> pilots = pilots_of("pilots")
        >>> pilots.rounds, pilots.share, f"{pilots.noise_variance:.2e}"
        (4, 0.08, '7.91e-08')
    """
    return components_of(as_scenario(scenario)).pilots


def posterior(scenario: ScenarioLike, estimates: Channels) -> tuple[Channels, PerUser]:
    """The mean of the true channel given its estimate, and the variance of one entry about that mean.

    With ε the normalised error, Ĝ = G + E has 1 + ε times the power of G. Taking G's entries as independent and of
    zero mean, which holds no assumption about the channel model, the mean is Ĝ/(1 + ε) and the variance is
    ε·mean|Ĝ_k|²/(1 + ε)². Without an estimation error they are Ĝ and 0.

    Pilots add noise of a known variance v. With g a user's mean gain, as its pilots show it, the mean is Ĝ·g/(g + v)
    and the variance is g·v/(g + v). After one round, the variance also counts the polarizations that were left out.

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
    scenario = as_scenario(scenario)
    nmse_db, pilots = scenario.estimation_nmse_db, pilots_of(scenario)
    if pilots is not None:
        noise, seen = pilots.noise_variance, pilots.rounds / pilots.full_rounds
        gain = at_least(
            squared(estimates).mean((-3, -2, -1)) * 2 ** sum(pilots.projects) - noise, LEAST_PILOT_SNR * noise
        )
        trust = gain / (gain + noise)
        return estimates * trust[..., None, None, None], seen * trust * noise + (1 - seen) * gain
    if nmse_db is None:
        return estimates, 0.0 * abs(estimates[..., 0, 0, 0])
    error = 10 ** (nmse_db / 10)
    mean = estimates / (1 + error)
    return mean, error * squared(mean).mean((-3, -2, -1))
