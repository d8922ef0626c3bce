"""Designs go out of an evaluation and come in."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import DATA
from scipy.io import loadmat, savemat

import agents
from polar_env import (
    ChannelFile,
    Design,
    InputError,
    Scenario,
    evaluate,
    observation_from_channels,
    sample_channels,
    score_design,
)

SCENARIO = Scenario.load("indoor", num_users=3, antennas_x=2, antennas_z=2)
CHANNELS = sample_channels(SCENARIO, 5, 0, "evaluation")


def designs(power_w=1.0):
    rng = np.random.default_rng(0)
    beams = rng.normal(size=(5, 3, 4, 2)) @ [1, 1j]
    beams *= np.sqrt(power_w) / np.linalg.norm(beams, axis=(1, 2), keepdims=True)
    return {"beams": beams, "phases": rng.uniform(0, 6, (5, 7, 2)), "splits": rng.random((5, 3))}


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("mat", "--scenario indoor --estimation-nmse-db -10 --objective transmit-power"),
        ("npz", "--scenario indoor --polarization amplitude-phase --phase-bits 2"),
        ("mat", "--scenario office --slots 4"),
        ("mat", "--scenario indoor --num-users 1 --antennas-x 1 --antennas-z 1"),
    ],
)
def test_saved_designs_score_as_their_agent_did(cli, kind, flags):
    line = f"evaluate {flags} --seed 2 --no-figures --out out --agents"
    assert cli(f"{line} random,label=a/b rzf --episodes 4 --save-designs {kind}")[0] == 0
    first = pd.read_csv("out/episodes.csv").query("agent == 'a/b'")
    assert cli(f"{line} out/designs-a_b.{kind} --overwrite")[0] == 0
    np.testing.assert_allclose(pd.read_csv("out/episodes.csv")["reward"], first["reward"], rtol=1e-4)
    assert [path.name for path in Path("out").glob("designs*")] == [f"designs-a_b.{kind}"]
    status, _, errors = cli(f"{line} out/designs-a_b.{kind} --overwrite --seed 3")
    assert status == 2 and "not those evaluated in episode 0" in errors


def test_the_channels_and_the_estimates_that_an_agent_saw_are_saved():
    noisy, seen = SCENARIO.replace(estimation_nmse_db=-10), []

    class Watcher:
        def act(self, observation):
            seen.append(observation)
            return np.ones(41)

    evaluate({"w": Watcher()}, noisy, 5, keep_designs="mat").save("out", figures=False)
    saved = loadmat("out/designs-w.mat")
    np.testing.assert_array_equal(saved["channels"], CHANNELS)
    np.testing.assert_allclose(observation_from_channels(saved["estimates"]), seen, atol=1e-5)
    assert (abs(saved["beams"]) ** 2).sum((1, 2)) == pytest.approx(1, rel=1e-5) and (saved["splits"] == 1).all()


@pytest.mark.parametrize(
    "arrange",
    [
        lambda found: found,
        lambda found: {"run": found, "note": "made in MATLAB"},
        lambda found: {name: np.moveaxis(array, 0, -1) for name, array in found.items()},
        lambda found: {name: np.moveaxis(array, 0, -1) for name, array in found.items()} | {"beams": found["beams"].T},
    ],
)
def test_a_design_under_the_budget_is_scored_as_it_stands(arrange):
    savemat("mine.mat", arrange(designs(0.25)))
    results = evaluate({"mine": "mine.mat", "rzf": agents.make("rzf", SCENARIO)}, SCENARIO)
    mine = results.episodes.query("agent == 'mine'")
    np.testing.assert_allclose(
        mine["reward"], score_design(SCENARIO, CHANNELS, Design(**designs(0.25))).reward, rtol=1e-5
    )
    assert mine["transmit_w"].tolist() == pytest.approx([0.25] * 5) and "less than the power budget" in str(results)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            {"beams": designs()["beams"] * np.array([1, 1, 1, 1.01, 1])[:, None, None]},
            "episode 3.*over the power budget",
        ),
        ({"splits": designs()["splits"] + 1}, "splits must be from 0 to 1"),
        ({"splits": designs()["splits"] * np.nan}, "finite"),
        ({"phases": designs()["phases"] * 1j}, "real numbers"),
        ({"beams": designs()["beams"][:, :2]}, r"needs beams \[5, 3, 4\]"),
        ({"phases": np.degrees(designs()["phases"])}, "as degrees do"),
        ({"channels": 1.1 * CHANNELS}, "channels in mine.npz are not those"),
        ({"channels": CHANNELS * np.array([1, 1, 0])[:, None, None, None]}, "channels in mine.npz are not those"),
        ({"phases": None}, "need phases"),
        ({"polar_swipt_designs_version": 2}, "upgrade"),
        ({name: array[:4] for name, array in designs().items()}, "holds 4 designs"),
    ],
)
def test_bad_designs_are_refused_before_any_agent_acts(change, words):
    np.savez("mine.npz", **{name: array for name, array in (designs() | change).items() if array is not None})

    class Idle:
        def act(self, observation):
            pytest.fail("it acted")

    with pytest.raises(InputError, match=words):
        evaluate({"idle": Idle(), "mine": "mine.npz"}, SCENARIO, 5)


@pytest.mark.parametrize("kind", ["npz", "mat"])
@pytest.mark.parametrize("dropped", [(), ("record",), ("estimates",)])
def test_designs_made_on_the_true_channels_are_refused_under_an_estimation_error(kind, dropped):
    evaluate({"x": agents.make("rzf", SCENARIO)}, SCENARIO, 5, keep_designs="npz").save("out", figures=False)
    with np.load("out/designs-x.npz") as saved:
        kept = {name: saved[name] for name in saved.files if name not in dropped}
    savemat("mine.mat", kept), np.savez("mine.npz", **kept)
    assert evaluate({"x": f"mine.{kind}"}, SCENARIO).summary["notes"].item() == ""
    with pytest.raises(InputError, match=r"estimation.(error|nmse_db=None)"):
        evaluate({"x": f"mine.{kind}"}, SCENARIO.replace(estimation_nmse_db=-10))
    notes = evaluate({"x": f"mine.{kind}"}, SCENARIO.replace(rate_threshold=3)).summary["notes"].item()
    assert ("made for another scenario" in notes) == ("record" not in dropped)


def test_designs_are_scored_on_their_files_own_noisy_draws():
    noisy = SCENARIO.replace(estimation_nmse_db=-10)
    first = evaluate({"x": agents.make("rzf", noisy)}, noisy, 5, keep_designs="npz")
    first.save("out", figures=False)
    own = ChannelFile("out/designs-x.npz", noisy, variable="channels")
    row = evaluate({"x": "out/designs-x.npz"}, noisy, channels=own).summary.iloc[0]
    assert (row["reward"], row["notes"]) == (pytest.approx(first.summary["reward"].item(), rel=1e-4), "")


def test_a_row_says_what_its_file_cannot_show():
    np.savez("bare.npz", **designs()), np.savez("half.npz", **designs(), channels=CHANNELS)
    files = {"bare": "bare.npz", "half": "half.npz"}
    assert [bool(notes) for notes in evaluate(files, SCENARIO).summary["notes"]] == [True, False]
    bare, half = evaluate(files, SCENARIO.replace(estimation_nmse_db=-10)).summary["notes"]
    assert "no channels" in bare and "no estimates" in half and "no channels" not in half


def test_a_file_that_reads_in_two_ways_is_refused():
    fixed, found = SCENARIO.replace(polarization="circular"), designs()
    np.savez("square.npz", beams=np.moveaxis(found["beams"][:3], 0, -1), splits=found["splits"][:3].T)
    savemat("two.mat", {"first": found, "second": found})
    for path, words in (("square.npz", "two ways"), ("two.mat", "more than once")):
        with pytest.raises(InputError, match=words):
            evaluate({"mine": path}, fixed)


def test_a_fixed_polarization_needs_no_phases():
    np.savez("mine.npz", beams=designs()["beams"], splits=designs()["splits"])
    fixed = SCENARIO.replace(polarization="circular")
    expected = score_design(fixed, CHANNELS, Design(**designs())).reward
    np.testing.assert_allclose(evaluate({"mine": "mine.npz"}, fixed).episodes["reward"], expected, rtol=1e-5)


def test_a_mat_file_too_large_is_refused_at_once():
    with pytest.raises(InputError, match="at most"):
        evaluate({"rzf": agents.make("rzf")}, episodes=10**6, keep_designs="mat")


def test_designs_of_format_version_1_open():
    scenario = Scenario.load("indoor", num_users=2, antennas_x=2, antennas_z=1)
    stored = pd.read_csv(DATA / "formats/results-v2/episodes.csv").query("agent == 'rzf'")
    results = evaluate({"x": DATA / "formats/designs-v1.mat"}, scenario)
    np.testing.assert_allclose(results.episodes["reward"], stored["reward"], rtol=1e-4)
