import json
from pathlib import Path

import gymnasium as gym
import hdf5storage
import numpy as np
import pandas as pd
import pytest
import scipy.io
import torch

from polar_env import ENV_ID, ChannelFile, InputError, Scenario, sample_channels
from polar_env.data.tr38901 import Tr38901

SCENARIO = Scenario.load("indoor", num_users=3, antennas_x=5, antennas_z=1)
FLAGS = "--scenario indoor --num-users 3 --antennas-x 5 --antennas-z 1"
DRAWS = sample_channels(SCENARIO, 7, 0)
METADATA = {"snr": 10.0, "note": "lab", "positions": np.zeros((7, 3))}


def save(kind, array, **more):
    variables = {"H_all": array, **METADATA, **more}
    path = Path(f"mes données.{kind.split()[0]}")
    if kind == "mat v7.3":
        hdf5storage.savemat(str(path), variables, store_python_metadata=False, truncate_existing=True)
        return path
    with path.open("wb") as file:
        if kind == "NPY":
            np.save(file, array)
        elif kind == "npz":
            np.savez(file, **variables, settings={"pickled": 1})
        else:
            scipy.io.savemat(file, {"run": variables} if "struct" in kind else variables)
    return path


LAYOUTS = {
    "draws first": lambda g: g,
    "double, Fortran order": lambda g: np.asfortranarray(g, complex),
    "the paper's": lambda g: g.reshape(len(g), 3, 10, 2),
    "draws last": lambda g: np.moveaxis(g, 0, -1),
    "the paper's, draws last": lambda g: np.moveaxis(g.reshape(len(g), 3, 10, 2), 0, -1),
}


@pytest.mark.parametrize("kind", ["NPY", "npz", "Mat v5", "mat struct", "mat v7.3"])
def test_every_way_of_saving_gives_the_same_draws(kind):
    for layout in LAYOUTS.values():
        for draws in (DRAWS, DRAWS[:1], DRAWS.real):
            np.testing.assert_array_equal(ChannelFile(save(kind, layout(draws)), SCENARIO).read(slice(None)), draws)
    for one in (DRAWS[0], DRAWS[0].reshape(3, 10, 2)):  # MATLAB drops a last axis of length one.
        np.testing.assert_array_equal(ChannelFile(save(kind, one), SCENARIO).read(slice(None)), DRAWS[:1])


def test_ambiguity_lists_the_readings_and_an_option_settles_it():
    path = save("npz", DRAWS, estimate=2 * DRAWS)
    with pytest.raises(InputError, match=r"2 ways: H_all .*; estimate .*--channels-variable"):
        ChannelFile(path, SCENARIO)
    np.testing.assert_array_equal(ChannelFile(path, SCENARIO, "estimate").read([6]), 2 * DRAWS[6:])

    square = SCENARIO.replace(num_users=2, antennas_x=2)
    draws = sample_channels(square, 2, 0)
    path = save("NPY", np.moveaxis(draws, 0, -1))
    with pytest.raises(InputError, match=r"draws,K,N,i,j; .* K,N,i,j,draws"):
        ChannelFile(path, square)
    np.testing.assert_array_equal(ChannelFile(path, square, axes="k, n, i, j, draws").read([0, 1]), draws)
    shuffled = save("NPY", DRAWS.transpose(4, 2, 0, 3, 1))
    np.testing.assert_array_equal(ChannelFile(shuffled, SCENARIO, axes="j,N,draws,i,K").read(slice(None)), DRAWS)


def test_bad_files_are_named():
    holed = DRAWS.copy()
    holed[5, 1, 2] = np.nan
    for array, words in [
        (holed, "draw 5"),
        (DRAWS[:, :2], r"\[7, 2, 5, 2, 2\], but K = 3 and N = 5"),
        (DRAWS[:0], "holds"),
        (DRAWS / DRAWS.std(), "impossible.*--channels-gain-db"),
        (np.array([{"a": 1}]), "cannot be read"),
    ]:
        with pytest.raises(InputError, match=words):
            ChannelFile(save("NPY", array), SCENARIO)
    for name in ("cut.npy", "cut.npz", "cut.mat"):
        Path(name).write_bytes(save(name[4:].replace("npy", "NPY"), DRAWS).read_bytes()[:300])
        with pytest.raises(InputError, match="cut off"):
            ChannelFile(name, SCENARIO)
    scaled = ChannelFile(save("NPY", DRAWS * 1e4), SCENARIO, gain_db=-80)
    np.testing.assert_allclose(scaled.read(slice(None)), DRAWS, rtol=1e-6)


def test_a_npy_is_mapped_and_its_held_out_part_is_apart():
    file = ChannelFile(save("NPY", DRAWS), SCENARIO)
    assert isinstance(file._parts[0], np.memmap)
    training, validation = file.hold_out()
    np.testing.assert_array_equal(training.read(slice(None)), DRAWS[:6])
    np.testing.assert_array_equal(validation.read(slice(None)), DRAWS[6:])


@pytest.mark.parametrize("kind", ["npy", "npz", "mat"])
def test_written_draws_serve_evaluate_train_and_the_envs(cli, kind):
    assert cli(f"channels {FLAGS} --draws 30 --seed 2 --stream evaluation --out g.{kind}")[0] == 0
    assert cli(f"channels {FLAGS} --out g.{kind}")[0] == 2
    for out, source in (("file", f"--channels g.{kind}"), ("model", "--episodes 30")):
        assert cli(f"evaluate {FLAGS} --estimation-nmse-db -20 --agents rzf --seed 2 --out {out} {source}")[0] == 0
    assert Path("file/episodes.csv").read_text() == Path("model/episodes.csv").read_text()
    assert cli(f"train {FLAGS} --agent dnn --iterations 3 --channels g.{kind} --out run")[0] == 0
    assert pd.read_csv("run/curve.csv")["episodes"].tolist() == [96]
    known = {draw.tobytes() for draw in sample_channels(SCENARIO, 30, 2, "evaluation")}
    env = gym.make_vec(ENV_ID, num_envs=500, scenario=SCENARIO, channels=f"g.{kind}")
    env.reset(seed=0)
    assert {draw.tobytes() for draw in env.unwrapped.channels} == known


def test_written_episodes_serve_evaluate_and_train(cli):
    flags = FLAGS.replace("indoor", "office") + " --slots 4 --arrival-probability 0.5"
    for kind in ("npy", "mat", "h5"):
        assert cli(f"channels {flags} --draws 6 --stream evaluation --out g.{kind}")[0] == 0
        assert np.array_equal(ChannelFile(f"g.{kind}", SCENARIO.replace(slots=4)).read(slice(None)), np.load("g.npy"))
    for out, source in (("file", "--channels g.mat"), ("model", "--episodes 6")):
        assert cli(f"evaluate {flags} --agents rzf --out {out} {source}")[0] == 0
    assert Path("file/episodes.csv").read_text() == Path("model/episodes.csv").read_text()
    assert cli(f"train {flags} --agent dnn --iterations 2 --channels g.mat --out run")[0] == 0
    for source in ("--channels g.mat", "--episodes 3"):  # The model's evaluation stream holds the same episodes.
        status, _, errors = cli(f"evaluate {flags} --agents dnn,checkpoint=run {source}")
        assert status == 2 and "trained" in errors
    assert cli(f"evaluate {flags} --agents dnn,checkpoint=run --episodes 3 --seed 1")[0] == 0


def test_the_3gpp_version_is_pinned_and_recorded(cli, monkeypatch):
    from sionna.phy.channel import tr38901

    given, model = [], tr38901.InH
    monkeypatch.setattr(tr38901, "InH", lambda **options: given.append(options["spec_version"]) or model(**options))
    assert cli(f"channels {FLAGS} --source indoor-office --draws 1 --out g.npz")[0] == 0
    assert given == [json.loads(str(np.load("g.npz")["record"]))["tr38901_version"]] == ["19.2"]


def test_sionnas_line_of_sight_is_our_steering_vector_times_the_roll(monkeypatch):
    scenario = Scenario(num_users=1, antennas_x=3, antennas_z=2)
    source = Tr38901(scenario, "indoor-office")
    monkeypatch.setattr(source.model._scenario, "_enable_shadow_fading", False)
    sampler = type(source.model._lsp_sampler)
    sample = sampler.__call__

    def only_the_direct_ray(self):
        parameters = sample(self)
        parameters.k_factor = torch.full_like(parameters.k_factor, 1e8)
        return parameters

    monkeypatch.setattr(sampler, "__call__", only_the_direct_ray)
    state = torch.get_rng_state()
    channels = source.channels(np.array([[[3.0, 6.0]]]), np.array([[0.4]]), 0, line_of_sight=True)[0, 0]
    assert torch.equal(state, torch.get_rng_state())
    # The user is at (3, 6, -2), 7 m away. TR 38.901 gives a loss of 32.4 + 17.3·log10(d) + 20·log10(f).
    amplitude = 10 ** (-(32.4 + 17.3 * np.log10(7) + 20 * np.log10(6)) / 20)
    steering = np.array([np.exp(1j * np.pi * (3 * ix - 2 * iz) / 7) for ix in range(3) for iz in range(2)])
    expected = steering[:, None, None] * np.array([[np.cos(0.4), -np.sin(0.4)], [np.sin(0.4), np.cos(0.4)]])
    np.testing.assert_allclose(channels / np.sign(channels[0, 0, 0]) / amplitude, expected, atol=2e-3)


@pytest.mark.parametrize("source", ["indoor-office", "umi"])
def test_3gpp_draws_repeat_with_their_seed(cli, source):
    for name, draws in (("a", 3), ("b", 2)):
        assert cli(f"channels {FLAGS} --source {source} --draws {draws} --seed 0 --out {name}.npy")[0] == 0
    first = ChannelFile("a.npy", SCENARIO).read(slice(None))
    np.testing.assert_array_equal(first[:2], np.load("b.npy"))
    assert -110 < 10 * np.log10((abs(first) ** 2).mean()) < -50
