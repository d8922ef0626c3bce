"""Independent formulas and shared inputs for the tests."""

import math
import sys
from pathlib import Path

import numpy as np

from polar_env import Scenario, observation_from_channels, score

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
COMMAND = str(Path(sys.executable).with_name("polar-swipt"))


def best_known(preset):
    """Eight draws, with the best actions found for them by an implementation that shares no code with ours."""
    with np.load(DATA / "best-known.npz") as saved:
        return {key.split(".")[1]: saved[key] for key in saved.files if key.split(".")[0] == preset}


def played(agent, scenario, channels):
    return score(scenario, channels, agent.act(observation_from_channels(channels)))


def literal_score(s, channels, action):
    """The reward, rates and harvested powers, one scalar at a time in float64."""
    users, antennas = s.num_users, s.num_antennas
    a = np.clip(np.asarray(action, float), -1, 1)
    real, imaginary, theta, phi, zeta = np.split(
        a, np.cumsum([users * antennas, users * antennas, 2 * antennas, 2 * users])
    )
    beams = (real + 1j * imaginary).reshape(users, antennas)
    if beams.any():
        beams *= math.sqrt(10 ** ((s.max_power_dbm - 30) / 10)) / np.linalg.norm(beams)
    theta, phi = (math.pi * (x.reshape(-1, 2) + 1) for x in (theta, phi))
    if s.phase_bits:
        step = 2 * math.pi / 2**s.phase_bits
        theta, phi = np.round(theta / step) * step, np.round(phi / step) * step
    noise, decoder, threshold = (
        10 ** ((dbm - 30) / 10) for dbm in (s.noise_dbm, s.decoder_noise_dbm, s.harvest_threshold_dbm)
    )
    rates, harvested = [], []
    for k in range(users):
        h = []
        for n in range(antennas):
            e, q = {
                "adaptive": (np.exp(-1j * theta[n]) / math.sqrt(2), np.exp(1j * phi[k])),
                "linear": ([1, 0], [1, 0]),
                "circular": (np.array([1, 1j]) / math.sqrt(2), [1, 1j]),
                "slant": (np.array([1, 1]) / math.sqrt(2), [1, 1]),
            }[s.polarization]
            if s.user_gain_db is not None:
                q = np.array(q) / np.linalg.norm(q) * 10 ** (s.user_gain_db / 20)
            h.append(np.conj(e) @ channels[k, n].astype(complex) @ np.array(q))
        power = [abs(np.vdot(h, beam)) ** 2 for beam in beams]
        xi, split = s.csi_uncertainty * power[k], (zeta[k] + 1) / 2
        others = sum(power[j] + xi for j in range(users) if j != k)
        rates.append(math.log2(1 + split * (power[k] - xi) / (split * (others + noise) + decoder)))
        x = (1 - split) * (sum(power) + noise)
        if s.harvester == "logistic":
            top, middle = (10 ** ((dbm - 30) / 10) for dbm in (s.harvester_saturation_dbm, s.harvester_midpoint_dbm))
            omega = 1 / (1 + math.exp(s.harvester_steepness_per_w * middle))
            psi = top / (1 + math.exp(-s.harvester_steepness_per_w * (x - middle)))
            harvested.append((psi - top * omega) / (1 - omega))
        else:
            harvested.append(s.harvest_efficiency * x)
    reward = sum(
        rate - s.rate_penalty * max(s.rate_threshold - rate, 0) - s.harvest_penalty * max(1 - got / threshold, 0)
        for rate, got in zip(rates, harvested, strict=True)
    )
    return reward, np.array(rates), np.array(harvested)


def random_scenario(seed, extreme=False):
    """A small scenario with every field in play."""
    rng = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    return Scenario.load(one_of("paper", "indoor")).varied(
        num_users=one_of(1, 2, 3, 5),
        antennas_x=one_of(1, 2, 3),
        antennas_z=one_of(1, 2),
        max_power_dbm=one_of(-30, 80) if extreme else rng.uniform(20, 45),
        rate_threshold=one_of(0, 0.4, 2),
        harvest_threshold_dbm=rng.uniform(-55, -30),
        decoder_noise_dbm=one_of(-60, -50, -70),
        inverse_xpd=one_of(0, 0.3, 1),
        rician_db=one_of(-100, 100) if extreme else rng.uniform(-10, 10),
        csi_uncertainty=one_of(0, 0, 0.1, 1 if extreme else 0.3),
        rate_penalty=one_of(0, 10, 10),
        harvest_penalty=one_of(0, 1, 50),
        polarization=one_of("adaptive", "adaptive", "adaptive", "linear", "circular", "slant"),
        harvester=one_of("linear", "linear", "linear", "logistic"),
        phase_bits=one_of(None, None, None, 2),
    )


def awkward(channels):
    """The draws, then copies with identical users, a silent user, users 80 dB apart, and no channel at all."""
    twins, silent, apart = (channels[:1].copy() for _ in range(3))
    twins[:, -1] = twins[:, 0]
    silent[:, 0] = 0
    apart[:, 0] *= 1e-4
    return np.concatenate([channels, twins, silent, apart, 0 * silent])
