"""Users' own channel models, harvesters and objectives."""

import json
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import played
from pydantic import Field

import agents
from polar_env import (
    ENV_ID,
    SEQUENTIAL_ID,
    ChannelFile,
    Fading,
    InputError,
    Scenario,
    evaluate,
    load_plugin,
    register_channel,
    register_harvester,
    register_objective,
    sample_channels,
    score,
)
from polar_env.closed_forms.bounds import bounds
from polar_env.data.sampler import ChannelSampler, generator
from polar_env.model.components import REGISTRIES, components_of
from polar_env.model.effects import unused_fields
from polar_env.model.scenario import scenario_fields


@pytest.fixture(autouse=True)
def _with_these_components_alone(monkeypatch):
    for registry in REGISTRIES:
        built_in = {name: entry for name, entry in registry.entries.items() if entry.reads is not None}
        monkeypatch.setattr(registry, "entries", built_in)
    monkeypatch.setattr("polar_env.model.plugins._LOADED", {})
    register_channel("Flat", flat)
    register_harvester("saturating", Saturating)
    register_objective("log-rate", log_rate)


def flat(scenario, rng, count, level_db=-65):
    shape = (count, *scenario.channel_shape)
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) * (10 ** (level_db / 10) / 2) ** 0.5


class Saturating:
    def __init__(self, scenario, top_w: Annotated[float, Field(gt=0)] = 1e-5):
        self.efficiency, self.top_w = scenario.harvest_efficiency, top_w

    def output_w(self, input_w):
        input_w *= self.efficiency
        return input_w / (1 + input_w / self.top_w)


def log_rate(scenario, rates, harvested_w, transmit_w, offset=0.0):
    return (np.log(rates + offset) if isinstance(rates, np.ndarray) else (rates + offset).log()).sum(-1)


def test_parameters_are_fields_that_are_validated_and_recorded():
    scenario = Scenario.load("indoor", channel="flat", level_db="-70.5", harvester="saturating")
    record = json.loads(json.dumps(scenario.model_dump()))
    assert (record["level_db"], record["top_w"]) == (-70.5, 1e-5) and "offset" not in record
    assert Scenario(**record) == scenario != scenario.replace(top_w=2e-5)
    assert {"level_db", "top_w", "offset"} <= scenario_fields().keys()
    assert scenario.replace(channel="depolarized", harvester="linear").preset == "indoor"
    for fields, words in [
        ({"top_w": -1}, "top_w = -1: input should be greater than 0"),
        ({"level_db": float("nan")}, "level_db"),
        ({"level_bd": 3}, "did you mean 'level_db'"),
        ({"offset": 1}, "offset = 1 has no effect with the objective 'sum-rate'"),
    ]:
        with pytest.raises(InputError, match=words):
            scenario.replace(**fields)


def test_two_models_keep_their_own_defaults_for_one_name():
    register_channel("faint", lambda scenario, rng, count, level_db=-90: flat(scenario, rng, count, level_db))
    assert Scenario(channel="flat").replace(channel="faint").level_db == -90
    assert Scenario(channel="flat", level_db=-70).replace(channel="faint").level_db == -70


def test_fields_that_a_component_never_reads_are_unused():
    register_channel("boxed", lambda scenario, rng, count: flat(scenario, rng, count) / scenario.box_m[0][1])
    unused = unused_fields(Scenario(channel="boxed", harvester="saturating", objective="log-rate")).keys()
    assert {"rician_db", "harvester_midpoint_dbm", "circuit_power_dbm"} <= unused
    assert not {"x_range_m", "harvest_efficiency", "top_w", "offset"} & unused


def test_a_channel_model_gives_the_same_draws_in_any_batches_and_in_the_envs():
    scenario = Scenario(channel="flat", level_db=-70)
    whole, sampler = sample_channels(scenario, 200, 3), ChannelSampler(scenario, generator(3, "training"))
    np.testing.assert_array_equal(np.concatenate([sampler.draw(count).channels for count in (1, 50, 149)]), whole)
    assert (abs(whole) ** 2).mean() == pytest.approx(1e-7, rel=0.02)
    single, vector = gym.make(ENV_ID, channel="flat", level_db=-70), gym.make_vec(ENV_ID, 3, scenario=scenario)
    np.testing.assert_array_equal(single.reset(seed=0)[0], vector.reset(seed=0)[0][0])


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_a_harvester_and_an_objective_enter_the_reward(convert):
    plain, channels = Scenario.load("indoor"), sample_channels("indoor", 5, 0)
    actions = np.random.default_rng(0).uniform(-0.9, 0.9, (5, 172)).astype(np.float32)
    base = score(plain, channels, actions)
    own = score(
        plain.replace(harvester="saturating", top_w=3e-7, objective="log-rate", offset=2),
        convert(channels),
        convert(actions),
    )
    harvested_w = base.harvested_w / (1 + base.harvested_w / 3e-7)
    expected = np.log(base.rates + 2).sum(1) - 10 * base.rate_shortfall - 50 * (1 - harvested_w / 1e-6).sum(1)
    np.testing.assert_allclose(own.reward, expected, rtol=1e-5)


def test_the_inverse_is_found_where_none_is_given():
    harvester = components_of(Scenario(harvester="saturating")).harvester
    assert harvester.input_w(2e-6) == pytest.approx(2e-6 / (1 - 0.2) / 0.8, rel=1e-12)
    assert harvester.input_w(1.1e-5) == np.inf and not harvester.is_linear


@pytest.mark.parametrize("name", ["rzf", "wmmse"])
def test_solvers_meet_the_threshold_of_a_users_harvester_exactly(name):
    scenario = Scenario.load("indoor", harvester="saturating", max_power_dbm=36)
    channels = sample_channels(scenario, 4, 0)
    outcome = played(agents.make(name, scenario), scenario, channels)
    np.testing.assert_allclose(outcome.harvested_w, 1e-6, rtol=1e-4)
    assert (outcome.reward < bounds(scenario, channels, priced=True).upper_bound).all()


def test_closed_forms_follow_a_users_objective_and_the_rest_refuse_it():
    register_objective("charge", lambda scenario, rates, harvested_w, transmit_w: 1e6 * harvested_w.sum(-1))
    scenario, channels = Scenario.load("indoor", objective="charge", max_power_dbm=36), sample_channels("indoor", 4, 0)
    outcome = played(agents.make("rzf", scenario), scenario, channels)
    np.testing.assert_allclose(outcome.rates, 1, rtol=1e-3)  # All that the rate threshold leaves is harvested.
    logarithmic = scenario.replace(objective="log-rate")
    assert played(agents.make("rzf", logarithmic), logarithmic, channels).feasible.all()
    assert np.isposinf(bounds(scenario, channels, priced=True).upper_bound).all()
    for name in ("wmmse", "sca", "sdr"):
        with pytest.raises(InputError, match=f"{name} does not handle objective=charge"):
            agents.make(name, scenario.replace(polarization="circular"))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda scenario, rng, count: np.nan * flat(scenario, rng, count), "must be finite"),
        (lambda scenario, rng, count: flat(scenario, rng, count)[0], "must have shape"),
        (lambda scenario, rng, count: flat(scenario, rng, 1), "count = 2 must have shape"),
        (lambda scenario, rng, count: None, "got NoneType"),
        (lambda scenario, rng, count: 1 / 0, "ZeroDivisionError"),
        (lambda scenario, rng, count: flat(scenario, np.random.default_rng(), count), "from its argument rng"),
        (lambda scenario, rng, count: flat(scenario, np.random.default_rng(0), count), "from its argument rng"),
    ],
)
def test_a_faulty_channel_model_is_named(function, words):
    register_channel("faulty", function)
    with pytest.raises(InputError, match=f"the channel 'faulty'.*{words}"):
        sample_channels(Scenario(channel="faulty"), 3, 0)


def test_a_channel_model_without_path_loss_is_refused_wherever_it_draws():
    sample_channels(Scenario(channel="flat"), 1, 0)  # Passing at one level does not excuse another.
    scenario = Scenario.load("indoor", channel="flat", level_db=0)
    for use in (
        lambda: sample_channels(scenario, 1, 0),
        lambda: gym.make(ENV_ID, scenario=scenario).reset(seed=0),
        lambda: gym.make_vec(ENV_ID, 3, scenario=scenario).reset(seed=0),
        lambda: evaluate({"mrt": agents.make("mrt", scenario)}, scenario, 3),
        lambda: agents.train("dnn", scenario, iterations=1, out="run"),
    ):
        with pytest.raises(InputError, match=r"the channel 'flat': a mean gain of -?0\.\d dB .* path loss"):
            use()


@pytest.mark.parametrize("share", [0.099, 0.101])
def test_files_draws_and_fading_share_one_limit(share):
    """Each user's port couples `share` of its power to the 32 ports of the array."""
    level = np.full((4, 16, 2, 2), (share / 32) ** 0.5)
    fadings = {
        "direct": Fading(level, 0 * level[:, :1]),
        "scattered": Fading(0 * level, level[:, :2] / 2**0.5),
        "mixed": Fading(0 * level, level[:, :1] / 8, antenna_mixing=np.full((4, 16, 16), 2j)),
    }
    for name, fading in fadings.items():
        register_channel(name, lambda scenario, rng, count: [level] * count, fading=lambda s, rng, f=fading: f)
    np.save("level.npy", level)
    uses = [lambda: ChannelFile("level.npy", "indoor"), lambda: sample_channels(Scenario(channel="direct"), 2, 0)]
    uses += [lambda name=name: gym.make(SEQUENTIAL_ID, channel=name).reset(seed=0) for name in fadings]
    for use in uses:
        with pytest.raises(InputError, match=r"-25\.0 dB is physically") if share > 0.1 else nullcontext():
            use()


def test_a_rare_strong_draw_and_extreme_built_in_scenarios_pass():
    register_channel(
        "rare", lambda scenario, rng, count: flat(scenario, rng, count, -20 if rng.random() < 0.05 else -65)
    )
    sampler = ChannelSampler(Scenario(channel="rare"), generator(0, "training"))
    assert max((abs(sampler.draw(1).channels) ** 2).sum() / 8 for _ in range(100)) > 0.1
    near = Scenario(carrier_ghz=0.01, path_loss_exponent=1)
    assert (abs(sample_channels(near, 4, 0)) ** 2).mean() > 0.1


@pytest.mark.parametrize(
    ("curve", "words"),
    [
        (lambda x: np.sqrt(x - 1e-6), "NaN"),
        (lambda x: x.sum(), "shape"),
        (lambda x: 0.5, "got float"),
        (lambda x: 1.2 * x, "peak efficiency is 120.0%"),
        (lambda x: 0.5 * x - 1e-9, "never be negative"),
        (lambda x: x * np.exp(-x / 1e-5), "or fall"),
    ],
)
def test_a_faulty_harvester_is_named(curve, words):
    register_harvester("faulty", lambda scenario: type("Curve", (), {"output_w": staticmethod(curve)})())
    with pytest.raises(InputError, match=f"the harvester 'faulty'.*{words}"):
        Scenario(harvester="faulty")


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (lambda r: np.nan * r.sum(-1), "NaN"),
        (lambda r: r, "shape"),
        (lambda r: r.sum(), "shape"),
        (lambda r: r[0], "shape"),
    ],
)
def test_a_faulty_objective_is_named(value, words):
    register_objective("faulty", lambda scenario, rates, harvested_w, transmit_w: value(rates))
    with pytest.raises(InputError, match=f"the objective 'faulty'.*{words}"):
        score(Scenario(objective="faulty"), sample_channels("paper", 4, 0), np.ones((4, 172)))


def test_bad_registrations_are_refused():
    for call, words in [
        (lambda: register_channel("kronecker", flat), "already registered"),
        (lambda: register_channel("a b", flat), "name is made of"),
        (lambda: register_channel("short", lambda scenario: 0), r"callable with \(scenario, rng, count\)"),
        (
            lambda: register_channel("needy", lambda scenario, rng, count, gain: 0),
            "missing a required argument: 'gain'",
        ),
        (
            lambda: register_channel("clash", lambda scenario, rng, count, rician_db=3: 0),
            "'rician_db', since that name",
        ),
        (lambda: load_plugin("absent.py"), "cannot read the plugin absent.py"),
    ]:
        with pytest.raises(InputError, match=words):
            call()


def test_results_open_without_their_plugin_and_run_none_of_it():
    Path("mine.py").write_text(
        "import polar_env\n"
        "with open('runs.txt', 'a') as runs: runs.write('x')\n"
        "polar_env.register_objective('first', lambda s, rates, harvested_w, transmit_w, by=2.0: by * rates[..., 0])\n"
    )
    load_plugin("mine.py")
    load_plugin(Path("mine.py").resolve())
    scenario = Scenario.load("indoor", objective="first", by=3)
    evaluate({"mrt": agents.make("mrt", scenario)}, scenario, 3).save("out")
    code = "import polar_env; r = polar_env.Results.load('out'); print(r.scenario, len(r.summary))"
    opened = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert opened.stdout == "indoor, objective=first, by=3.0 1\n"
    assert Path("runs.txt").read_text() == "x"
