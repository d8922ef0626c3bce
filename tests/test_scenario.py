import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import DATA, random_problem

from polar_env import PRESETS, InputError, Scenario
from polar_env.model.effects import unused_fields
from polar_env.model.labels import FIELD_LABELS


def test_presets_and_units():
    paper, dense = Scenario(), Scenario.load("Dense")
    assert (paper.max_power_w, paper.noise_w, paper.harvest_threshold_w) == pytest.approx((1, 1e-9, 1e-7), rel=1e-12)
    assert paper.wavelength_m == pytest.approx(0.0499654, rel=1e-6)
    assert (dense.num_users, dense.harvest_threshold_dbm, dense.channel) == (12, -35, "depolarized")
    assert Scenario(harvest_penalty=0).preset == "paper-rate"
    assert Scenario.load("indoor", num_users=6).preset is None


def test_is_frozen():
    with pytest.raises(ValueError, match="frozen"):
        Scenario().num_users = 5


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"num_user": 3}, "did you mean 'num_users'"),
        ({"num_users": 0}, "num_users = 0"),
        ({"num_users": 2.5}, "num_users = 2.5"),
        ({"num_users": True}, "num_users = True"),
        ({"max_power_dbm": float("nan")}, "finite"),
        ({"max_power_dbm": 101}, "100"),
        ({"harvest_efficiency": 0}, "harvest_efficiency"),
        ({"x_range_m": (3, 1)}, "lower end"),
        ({"antennas_x": 65, "antennas_z": 64}, "4096"),
        ({"channel": "kroneker"}, "did you mean 'kronecker'"),
        ({"carrier_ghz": 1e-12}, "path gain"),
        ({"rate_threshold": [1, 2, 3]}, "rate_threshold has 3 values.* K = 4"),
        ({"harvest_threshold_dbm": [None] * 5}, "harvest_threshold_dbm has 5 values.* K = 4"),
        ({"rate_weight": []}, "rate_weight has 0 values"),
        ({"rate_weight": [1, 1, -1, 1]}, "rate_weight = .*greater than or equal to 0"),
        ({"rate_weight": [1, 1, True, 1]}, "true and false"),
        ({"rate_weight": 0}, "at least one user"),
        ({"rate_threshold": [1, None, 1, 1]}, "rate_threshold"),
        ({"rate_threshold": [1, 1, float("inf"), 1]}, "finite"),
        ({"objective": "minrate"}, "did you mean 'min-rate'"),
        ({"receiver": "switching"}, "did you mean 'time-switching'"),
        ({"user_polarization": "amplitude"}, "user_polarization 'amplitude'"),
        ({"slots": 9, "blockage_db": 3, "blocked_share": 0.9, "blocked_slots": 2}, "blocked_slots of 9 or more"),
        ({"harvester": "logistic", "harvester_saturation_dbm": -10}, r"peak efficiency is 20\d\d\.\d%"),
        ({"harvester": "logistic", "harvester_steepness_per_w": 1e12}, r"peak efficiency is 158\.\d%"),
    ],
)
def test_bad_fields_get_one_line(fields, words):
    with pytest.raises(InputError, match=words) as caught:
        Scenario(**fields)
    assert "\n" not in str(caught.value)


def test_unknown_preset_names_the_nearest():
    with pytest.raises(InputError, match="did you mean 'indoor'"):
        Scenario.load("indor")


def test_a_file_as_people_save_it():
    text = '\ufeffpreset = "Indoor"\r\nnum_users = 6.0\r\nmax_power_dbm = 20\r\npolarization = "Slant "\r\n'
    Path("my scène.TOML").write_bytes(text.encode())
    expected = Scenario.load("indoor", num_users=6, max_power_dbm=20.0, polarization="slant", antennas_x=2)
    assert Scenario.load("my scène.TOML", antennas_x=2) == expected


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"num_users = 3\n\nnum_user = 4\n", "line 3: unknown field"),
        (b"# note\ninverse_xpd = 2\n", "line 2: inverse_xpd"),
        (b"num_users = 3\nchannel = kronecker\n", "line 2"),
        ("num_users = 3".encode("utf-16"), "UTF-8"),
        (b"", "no settings"),
        (b"format_version = 2", "format version 2"),
    ],
)
def test_a_bad_file_names_its_line(content, words):
    Path("s.toml").write_bytes(content)
    with pytest.raises(InputError, match=words):
        Scenario.load("s.toml")


@pytest.mark.parametrize(
    "given", [[-30, None, -33, -27], "-30,none,-33,-27", "[-30, None, -33, -27]", ["-30", "NONE", "-33", "-27"]]
)
def test_a_value_for_each_user_in_any_spelling(given):
    scenario = Scenario(harvest_threshold_dbm=given, rate_weight=np.array([1, 2, 0.5, 0]), rate_threshold=[2])
    assert scenario.harvest_threshold_dbm == (-30, None, -33, -27) and scenario.users_differ
    np.testing.assert_allclose(scenario.harvest_thresholds_w, [1e-6, 0, 10**-6.3, 10**-5.7])
    assert scenario.rate_weights.tolist() == [1, 2, 0.5, 0] and scenario.rate_thresholds.tolist() == [2] * 4
    with pytest.raises(ValueError, match="read-only"):
        scenario.rate_weights[0] = 5
    with pytest.raises(InputError, match="differ"):
        _ = scenario.harvest_threshold_w


def test_a_user_that_only_decodes_in_a_file():
    Path("s.toml").write_text('num_users = 2\nharvest_threshold_dbm = ["none", -30]\n')
    assert Scenario.load("s.toml").harvest_threshold_dbm == (None, -30)
    assert not Scenario(rate_threshold=[1] * 4).users_differ


@pytest.mark.parametrize(
    ("idle", "switch"),
    [
        ({"harvester_midpoint_dbm": -25}, {"harvester": "logistic"}),
        ({"circuit_power_dbm": 20}, {"objective": "energy-efficiency"}),
        ({"amplifier_efficiency": 0.5}, {"objective": "energy-efficiency"}),
        ({"battery_slots": 5}, {"slots": 4}),
        ({"blocked_share": 0.5}, {"slots": 4, "blockage_db": 10}),
    ],
)
def test_a_field_of_an_absent_part_is_refused_and_leaves_with_the_part(idle, switch):
    (name,) = idle
    for build in (Scenario, Scenario().replace, lambda **fields: Scenario.load("paper", **fields)):
        with pytest.raises(InputError, match=f"{name} = .* has no effect with"):
            build(**idle)
    with_part = Scenario(**idle, **switch)
    assert name in unused_fields(Scenario()) and name not in unused_fields(with_part)
    assert with_part.replace(**{key: getattr(Scenario(), key) for key in switch}) == Scenario()
    assert Scenario().varied(**idle) == Scenario() and Scenario().varied(**idle, **switch) == with_part


@pytest.mark.parametrize(
    "fields",
    [
        {"harvester": "logistic", "harvest_efficiency": 0.5},
        {"polarization": "linear", "phase_bits": 2},
        {"polarization": "slant", "bs_polarization": "adaptive", "user_polarization": "linear"},
    ],
)
def test_other_settings_with_no_effect_are_refused(fields):
    with pytest.raises(InputError, match="has no effect"):
        Scenario(**fields)


def test_unused_fields_cover_files_and_absent_thresholds():
    assert {"inverse_xpd", "channel", "x_range_m", "blockage_db"} <= unused_fields(Scenario.load("office"), True).keys()
    assert not {"inverse_xpd", "noise_dbm", "battery_slots"} & unused_fields(Scenario.load("office")).keys()
    bare = Scenario(rate_threshold=0, harvest_threshold_dbm=None, objective="transmit-power")
    assert {"rate_penalty", "harvest_penalty", "rate_weight"} <= unused_fields(bare).keys()


@pytest.mark.parametrize("scenario", [*map(Scenario.load, PRESETS), *map(random_problem, range(10))], ids=str)
def test_a_scenario_survives_every_round_trip(scenario):
    record = json.loads(json.dumps(scenario.model_dump()))
    name, overrides = scenario.nearest_preset()
    copies = [
        Scenario(**record),
        Scenario.stored(record),
        Scenario.load(name, **overrides),
        copy.deepcopy(scenario),
        pickle.loads(pickle.dumps(scenario)),
    ]
    assert {scenario, *copies} == {scenario}


def test_one_step_drops_time_alone():
    assert (
        Scenario.load("office").one_step()
        == Scenario.load("indoor", user_gain_db=0)
        == Scenario.load("office", slots=1)
    )


def test_records_from_before_user_gain_keep_their_preset_and_their_numbers():
    old = json.loads((DATA / "formats/results-v1/record.json").read_text())["scenario"]
    old |= {"num_users": 4, "antennas_x": 4, "antennas_z": 4, "harvest_threshold_dbm": -30}
    assert Scenario.stored(old).preset == "indoor"
    assert Scenario.stored({"harvest_penalty": 0}).preset == "paper-rate"
    assert Scenario.stored(old | {"polarization": "circular"}) == Scenario.load("indoor", polarization="circular")
    linear = Scenario.load("indoor", polarization="linear", user_gain_db=None)
    assert Scenario.stored(old | {"polarization": "linear"}) == linear


def test_a_record_that_is_now_refused_still_opens():
    for fields in (
        {"harvester": "logistic", "harvester_saturation_dbm": -10.0},
        {"polarization": "slant", "phase_bits": 2},
    ):
        assert Scenario.stored(fields).nearest_preset() == ("paper", fields)


def test_every_field_has_a_label():
    assert FIELD_LABELS.keys() == Scenario.model_fields.keys()
