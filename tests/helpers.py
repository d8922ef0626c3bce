"""Independent formulas and shared inputs for the tests."""

import json
import math
import sys
from pathlib import Path

import numpy as np

from polar_env import Scenario, effective_channels, observation_from_channels, score

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
COMMAND = str(Path(sys.executable).with_name("polar-swipt"))


def best_known(preset):
    """Eight draws, with the best actions found for them by an implementation that shares no code with ours."""
    with np.load(DATA / "best-known.npz") as saved:
        return {key.split(".")[1]: saved[key] for key in saved.files if key.split(".")[0] == preset}


def played(agent, scenario, channels):
    return score(scenario, channels, agent.act(observation_from_channels(channels)))


def each_user(value, users):
    return list(value) if isinstance(value, tuple) else [value] * users


def literal_vector(s, kind, pair, sign):
    """A unit vector e (sign -1) or q (sign +1), from a port pair's two action numbers."""
    first, second = math.pi * (pair + 1)
    tilt = first / 4
    if bits := 1 if kind.startswith("switchable") else s.phase_bits:
        step = 2 * math.pi / 2**bits
        first, second = round(first / step) * step, round(second / step) * step
    v = np.exp(sign * 1j * np.array([first, second])) / math.sqrt(2)
    return np.array(
        {
            "adaptive": v,
            "rotatable": np.array([[1, 1], [1j, -1j]]) @ v / math.sqrt(2),
            "switchable": np.diag([1, 1j]) @ v,
            "switchable-slant": v,
            "amplitude-phase": [math.cos(tilt), math.sin(tilt) * np.exp(sign * 1j * second)],
            "linear": [1, 0],
            "circular": np.array([1, 1j]) / math.sqrt(2),
            "slant": np.array([1, 1]) / math.sqrt(2),
        }[kind]
    )


def literal_harvester(s, x):
    if s.harvester == "linear":
        return s.harvest_efficiency * x
    top, middle = (10 ** ((dbm - 30) / 10) for dbm in (s.harvester_saturation_dbm, s.harvester_midpoint_dbm))
    omega = 1 / (1 + math.exp(s.harvester_steepness_per_w * middle))
    psi = top / (1 + math.exp(-s.harvester_steepness_per_w * (x - middle)))
    return (psi - top * omega) / (1 - omega)


def literal_score(s, channels, action):
    """The reward, rates and harvested powers, one scalar at a time in float64."""
    users, antennas = s.num_users, s.num_antennas
    a = np.clip(np.asarray(action, float), -1, 1)
    at_base, at_user = s.bs_polarization or s.polarization, s.user_polarization or s.polarization
    chains = antennas * (2 if at_base == "dual" else 1)
    turning = sum(kind not in ("linear", "circular", "slant", "dual") for kind in (at_base, at_user))
    real, imaginary, theta, phi, zeta, level = np.split(
        a, np.cumsum([users * chains, users * chains, 2 * antennas, 2 * users, users])
    )
    saved_db = 20 * (1 - level[0]) if s.objective in ("energy-efficiency", "transmit-power") else 0
    sent = 10 ** ((s.max_power_dbm - saved_db - 30) / 10)
    beams = (real + 1j * imaginary).reshape(users, chains)
    if beams.any():
        beams *= math.sqrt(sent) / np.linalg.norm(beams)
        if s.antenna_power_dbm is not None:
            strongest = max(np.linalg.norm(beams[:, n]) ** 2 for n in range(chains))
            lowered = min(1, 10 ** ((s.antenna_power_dbm - 30) / 10) / strongest)
            beams, sent, saved_db = beams * math.sqrt(lowered), sent * lowered, saved_db - 10 * math.log10(lowered)
    noise, decoder = (10 ** ((dbm - 30) / 10) for dbm in (s.noise_dbm, s.decoder_noise_dbm))
    gain = (1 if at_user == "linear" else 2) if s.user_gain_db is None else 10 ** (s.user_gain_db / 10)
    gain *= 10 ** (-turning * s.insertion_loss_db / 10)
    rates, harvested = [], []
    for k in range(users):
        q = math.sqrt(gain) * literal_vector(s, at_user, phi[2 * k : 2 * k + 2], 1)
        h = [channels[k, n].astype(complex) @ q for n in range(antennas)]
        if at_base != "dual":
            h = [literal_vector(s, at_base, theta[2 * n : 2 * n + 2], -1).conj() @ h[n] for n in range(antennas)]
        h = np.ravel(h)
        power = [abs(np.vdot(h, beam)) ** 2 for beam in beams]
        xi, split = s.csi_uncertainty * power[k], (zeta[k] + 1) / 2
        others = sum(power[j] + xi for j in range(users) if j != k)
        if s.receiver == "time-switching":
            rates.append(split * math.log2(1 + (power[k] - xi) / (others + noise + decoder)))
            harvested.append((1 - split) * literal_harvester(s, sum(power) + noise))
        else:
            rates.append(math.log2(1 + split * (power[k] - xi) / (split * (others + noise) + decoder)))
            harvested.append(literal_harvester(s, (1 - split) * (sum(power) + noise)))
    if s.pilot_power_dbm is not None:
        tau = users * (1 if s.sounding == "one-round" else 2**turning) / s.coherence_symbols
        rates = [(1 - tau) * rate for rate in rates]
        harvested = [(1 - tau) * each - tau * 10 ** ((s.pilot_power_dbm - 30) / 10) for each in harvested]
    weights = each_user(s.rate_weight, users)
    weighted = sum(weight * rate for weight, rate in zip(weights, rates, strict=True))
    reward = {
        "sum-rate": weighted,
        "min-rate": min(rate / weight for weight, rate in zip(weights, rates, strict=True) if weight),
        "energy-efficiency": weighted / (sent / s.amplifier_efficiency + 10 ** ((s.circuit_power_dbm - 30) / 10)),
        "transmit-power": min(saved_db, 40),
    }[s.objective]
    for k in range(users):
        least_rate, least_dbm = each_user(s.rate_threshold, users)[k], each_user(s.harvest_threshold_dbm, users)[k]
        reward -= s.rate_penalty * max(least_rate - rates[k], 0)
        if least_dbm is not None:
            reward -= s.harvest_penalty * max(1 - harvested[k] / 10 ** ((least_dbm - 30) / 10), 0)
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


def random_problem(seed, extreme=False):
    """`random_scenario`, with any objective, receiver and pair of polarizations, and users that may differ."""
    rng, base = np.random.default_rng([seed, 1]), random_scenario(seed, extreme)

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    def for_users(shared, *choices):
        return one_of(shared, [one_of(*choices) for _ in range(base.num_users)])

    kinds = (None, "adaptive", "amplitude-phase", "amplitude-phase", "linear", "circular", "slant")
    weights = for_users(1, 0, 0.5, 1, 3)
    return base.varied(
        rate_threshold=for_users(base.rate_threshold, 0, 0.4, 3),
        harvest_threshold_dbm=for_users(base.harvest_threshold_dbm, None, -50, -40, -30),
        rate_weight=weights if np.any(weights) else 2,
        objective=one_of("sum-rate", "sum-rate", "min-rate", "energy-efficiency", "transmit-power"),
        circuit_power_dbm=one_of(0, 30),
        receiver=one_of("power-splitting", "power-splitting", "time-switching"),
        bs_polarization=one_of(*kinds),
        user_polarization=one_of(*kinds),
        user_gain_db=one_of(None, 0, 5),
        phase_bits=one_of(None, None, None, 2),
    )


def random_hardware(seed):
    """`random_problem`, with any kind of antenna at each end, and often an insertion loss and pilots."""
    rng = np.random.default_rng([seed, 2])
    kinds = ("adaptive", "amplitude-phase", "circular", "rotatable", "switchable", "switchable-slant")
    return random_problem(seed).varied(
        bs_polarization=str(rng.choice([*kinds, "dual", "dual"])),
        user_polarization=str(rng.choice(kinds)),
        insertion_loss_db=rng.choice([0, 1.5]),
        pilot_power_dbm=[None, -25, -35][rng.integers(3)],
        coherence_symbols=40,
    )


def solved_problem(name):
    """A scenario beyond the paper's, with draws and the best actions found by an implementation that is not ours."""
    with np.load(DATA / "solved-problems.npz") as saved:
        known = {key.split(".")[1]: saved[key] for key in saved.files if key.split(".")[0] == name}
    return Scenario.load(str(known["scenario"]), **json.loads(str(known["overrides"]))), known


class WithFeederLoss(Scenario):
    """A researcher's scenario, with a field that no fast code has heard of. It needs `score_feeder_loss`."""

    feeder_loss_db: float = 0.0


def score_feeder_loss(monkeypatch):
    """Teach the plain score, and nothing else, that `feeder_loss_db` weakens every channel."""

    def weakened(scenario, channels, phases):
        return effective_channels(scenario, channels, phases) * 10 ** (-getattr(scenario, "feeder_loss_db", 0) / 20)

    monkeypatch.setattr("polar_env.model.score.effective_channels", weakened)


def awkward(channels):
    """The draws, then copies with identical users, a silent user, users 80 dB apart, and no channel at all."""
    twins, silent, apart = (channels[:1].copy() for _ in range(3))
    twins[:, -1] = twins[:, 0]
    silent[:, 0] = 0
    apart[:, 0] *= 1e-4
    return np.concatenate([channels, twins, silent, apart, 0 * silent])
