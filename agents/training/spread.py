"""Random scenarios, for weights that are to serve many. docs/training.md states the spread."""

from typing import Any

import numpy as np

from polar_env import Scenario

PRESET_SHARES = {"dense": 0.1, "indoor": 0.07, "paper": 0.03}
USERS = (1, 2, 3, 4, 4, 4, 4, 6, 7, 8, 10, 12, 12, 14)
ARRAYS = ((1, 2), (2, 2), (2, 3), (3, 3), (2, 4), (4, 4), (4, 4), (4, 4), (4, 4), (4, 6), (6, 6))
LARGEST: dict[str, Any] = {"num_users": max(USERS), "antennas_x": ARRAYS[-1][0], "antennas_z": ARRAYS[-1][1]}
OVERLOADED_SHARE = 0.12
"""Of scenarios with more users than antennas, up to three for each."""
POLARIZATIONS = ("linear", "circular", "slant", "amplitude-phase", "amplitude-phase")
Fields = dict[str, Any]


def draw_scenario(rng: np.random.Generator) -> Scenario:
    """A one-step preset, or one with its sizes, channel, thresholds, objective and hardware redrawn.

    >>> sizes = {draw_scenario(np.random.default_rng(seed)).num_users for seed in range(40)}
    >>> min(sizes) < 4 and max(sizes) > 10
    True
    """
    name = rng.choice([*PRESET_SHARES, "varied"], p=[*PRESET_SHARES.values(), 1 - sum(PRESET_SHARES.values())])
    if name != "varied":
        return Scenario.load(name)
    base = Scenario.load(_one_of(rng, "indoor", "indoor", "indoor", "dense", "paper"))
    users = _one_of(rng, *USERS)
    roomy = [array for array in ARRAYS if array[0] * array[1] >= users]
    overloaded = [array for array in ARRAYS if array not in roomy and 3 * array[0] * array[1] >= users]
    columns, rows = _one_of(rng, *(overloaded if overloaded and rng.random() < OVERLOADED_SHARE else roomy))
    base = base.replace(num_users=users, antennas_x=columns, antennas_z=rows)
    return base.varied(**_numbers(rng, base) | _kinds(rng))


def draw_scenario_like(rng: np.random.Generator, scenario: Scenario) -> Scenario:
    """For a network: also with an antenna limit, and observed through noise if and only if `scenario` is."""
    drawn = draw_scenario(rng).replace(estimation_nmse_db=None)
    share_dbm = drawn.max_power_dbm - 10 * np.log10(drawn.num_antennas)
    fields = _sometimes(rng, antenna_power_dbm=(0.07, share_dbm + rng.uniform(-2, 4)))
    if scenario.observes_estimate:
        fields |= _sometimes(rng, scattered_paths=(0.6, _one_of(rng, 1, 2, 3, 4, 6, 10)))
        if drawn.path_loss_exponent < 3 and rng.random() < 0.6:  # Pilots reach across a room, but not the paper's yard.
            fields |= {"pilot_power_dbm": rng.uniform(-32, -20), "bs_noise_dbm": rng.uniform(-105, -88)}
        else:
            fields["estimation_nmse_db"] = rng.uniform(-25, 0)
    return drawn.varied(**fields)


def validation_spread(count: int = 24) -> list[Scenario]:
    """Fixed scenarios that stand for the whole spread, for validation.

    >>> len(validation_spread(3))
    3
    """
    rng = np.random.default_rng(0)
    return [draw_scenario(rng) for _ in range(count)]


def _one_of(rng: np.random.Generator, *choices: Any) -> Any:
    return choices[rng.integers(len(choices))]


def _sometimes(rng: np.random.Generator, **options: tuple[float, Any]) -> Fields:
    """Each field's value, with the probability beside it."""
    return {name: value for name, (share, value) in options.items() if rng.random() < share}


def _numbers(rng: np.random.Generator, base: Scenario) -> Fields:
    fields = _sometimes(
        rng,
        max_power_dbm=(0.3, base.max_power_dbm + rng.uniform(-20, 20)),
        rate_penalty=(0.2, _one_of(rng, 0, 1, 3, 30)),
        harvest_penalty=(0.25, _one_of(rng, 0, 1, 10, 50, 100, 200)),
        decoder_noise_dbm=(0.1, rng.uniform(-70, -45)),
        inverse_xpd=(0.2, rng.uniform(0, 1)),
        rician_db=(0.3, _one_of(rng, rng.uniform(-10, 15), rng.uniform(15, 40))),  # The second is a line of sight.
        csi_uncertainty=(0.12, 10 ** rng.uniform(-3, -0.4)),
    )
    return fields | _demands(rng, base)


def _demands(rng: np.random.Generator, base: Scenario) -> Fields:
    """Thresholds and weights. Harvesting is as in the base, easier, hungry (up to 8 dB more) or out of reach."""
    users = base.num_users
    shift_db = _one_of(rng, 0, 0, 0, rng.uniform(-15, 0), rng.uniform(0, 8), rng.uniform(0, 8), rng.uniform(8, 15))
    rates = base.rate_thresholds if rng.random() < 0.7 else np.full(users, _one_of(rng, 0, 0.4, 1, 1.5, 2, 4, 6))
    weights, harvests = base.rate_weights, base.harvest_thresholds_w > 0
    harvest_dbm = 10 * np.log10(np.where(harvests, base.harvest_thresholds_w, 1.0)) + 30 + shift_db
    if users > 1 and rng.random() < 0.3:  # Users that differ.
        if rng.random() < 0.6:
            rates = rng.choice([0, 0.5, 1, 1, 2, 4, 6], users)
        if rng.random() < 0.6:
            harvest_dbm = harvest_dbm + rng.uniform(-8, 4, users)
        if rng.random() < 0.6:
            weights = 2 ** rng.uniform(-2, 2, users)
        if rng.random() < 0.4:  # Some only decode, and some only harvest; the best-weighted one always decodes.
            role = rng.choice(["both", "decodes", "harvests"], users)
            only_harvests = (role == "harvests") & (np.arange(users) != weights.argmax())
            harvests = harvests & (role != "decodes")
            rates, weights = rates * ~only_harvests, weights * ~only_harvests
    thresholds_dbm = harvest_dbm.round(6).astype(object)
    thresholds_dbm[~harvests] = None
    each = {"rate_threshold": rates, "harvest_threshold_dbm": thresholds_dbm, "rate_weight": weights}
    return {name: values.tolist()[: 1 if len(set(values)) == 1 else None] for name, values in each.items()}


def _kinds(rng: np.random.Generator) -> Fields:
    end = _one_of(rng, "polarization", "polarization", "bs_polarization", "user_polarization")
    return _sometimes(
        rng,
        objective=(0.33, _one_of(rng, "min-rate", "energy-efficiency", "transmit-power")),
        circuit_power_dbm=(0.4, rng.uniform(20, 35)),
        receiver=(0.15, "time-switching"),
        channel=(0.15, _one_of(rng, "kronecker", "depolarized")),
        user_gain_db=(0.15, 0),
        harvester=(0.08, "logistic"),
        phase_bits=(0.05, _one_of(rng, 1, 2, 3)),
        estimation_nmse_db=(0.08, rng.uniform(-30, -8)),
        **{end: (0.3, _one_of(rng, *POLARIZATIONS))},
    )
