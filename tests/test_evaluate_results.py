"""What an evaluation reports and saves."""

import json
import re
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, played
from scipy import stats

import agents
from polar_env import InputError, Results, Scenario, budgets, evaluate, sample_channels
from polar_env.evaluation import agent as agent_module
from polar_env.evaluation.columns import OnDisk
from polar_env.evaluation.latex import mark_notes, tabular
from polar_env.evaluation.outcome import Outcome
from polar_env.evaluation.statistics import gap_of, mean_of, share_of
from polar_env.plotting import agent_styles

MIXED = Scenario.load(
    "indoor",
    rate_threshold=[9, 2, 0, 1],
    rate_weight=[1, 2, 0, 1],
    harvest_threshold_dbm=[None, -27, -24, -30],
    objective="energy-efficiency",
)


def compared(*names, scenario="indoor"):
    return {name: agents.make(name, scenario) for name in names}


def test_each_metric_follows_its_definition():
    results = evaluate(compared("random", "rzf", scenario=MIXED), MIXED, 40, 1)
    table = results.episodes.query("agent == 'rzf'")
    score = played(agents.make("rzf", MIXED), MIXED, sample_channels(MIXED, 40, 1, "evaluation"))
    rates, watts = score.rates, score.harvested_w
    served = rates[:, [0, 1, 3]]
    expected = {
        "objective": rates @ [1, 2, 0, 1] / (score.transmit_w / 0.35 + 1),
        "transmit_w": score.transmit_w,
        "harvested_w": watts.sum(1),
        "feasible_sum_rate": np.where(score.feasible, rates.sum(1), 0),
        "rate_outage": (served < 0.9999 * np.array([9, 2, 1])).mean(1),
        "energy_outage": (watts[:, 1:] < 0.9999 * 10 ** (np.array([-57, -54, -60]) / 10)).mean(1),
        "fairness": served.sum(1) ** 2 / (3 * (served**2).sum(1)),
    }
    expected |= {f"rate_{k}": rates[:, k] for k in range(4)} | {f"harvested_w_{k}": watts[:, k] for k in range(4)}
    for name, values in expected.items():
        np.testing.assert_allclose(table[name], values, rtol=1e-4, atol=0, err_msg=name)
    assert 0 < expected["rate_outage"].mean() < 1 and 0 < expected["energy_outage"].mean() < 1
    assert results.summary["fairness"][1] == pytest.approx(expected["fairness"].mean())


def test_an_infeasible_draw_counts_as_no_sum_rate():
    scenario = Scenario.load("indoor", harvest_threshold_dbm=-18)
    row = evaluate(compared("rzf", scenario=scenario), scenario, 30).summary.iloc[0]
    assert row["feasible"] == row["feasible_sum_rate"] == 0 and row["sum_rate"] > 10


def test_gaps_are_positive_for_the_agent_behind_and_a_beaten_reference_is_said():
    results = evaluate(compared("random", "mrt", "rzf"), "indoor", 40, reference="mrt", priced_bound=False)
    summary, rewards = (
        results.summary.set_index("agent"),
        results.episodes.pivot(index="episode", columns="agent")["reward"],
    )
    for name in ("random", "rzf"):
        behind = rewards["mrt"] - rewards[name]
        found = summary.loc[name, ["gap_to_reference", "gap_to_reference_low", "gap_to_reference_high"]]
        assert found.tolist() == pytest.approx([behind.mean(), *stats.ttest_1samp(behind, 0).confidence_interval()])
    assert summary["gap_to_reference"]["random"] > 100 and summary["gap_to_reference"]["rzf"] < -10
    assert summary["gap_to_best"]["mrt"] == pytest.approx(-summary["gap_to_reference"]["rzf"])
    assert re.findall(r"(\w+) beats the reference mrt by (\S+)", str(results)) == [
        ("rzf", f"{summary['gap_to_best']['mrt']:.3g}")
    ]
    same = evaluate({"a": agents.make("rzf"), "b": agents.make("rzf")}, episodes=5, reference="a", priced_bound=False)
    assert "beats" not in str(same)


@pytest.mark.parametrize(("batched", "shown"), [(True, "250 µs +by 8"), (False, r"2\.0 ms +no")])
def test_the_time_is_in_seconds_a_decision_without_the_warm_up(monkeypatch, batched, shown):
    clock = [0.0]
    monkeypatch.setattr(agent_module.time, "perf_counter", lambda: clock[0])

    class Slow:
        threads = 3

        def act(self, observation):
            clock[0] += 0.002 if clock[0] else 60.0
            return np.zeros((*observation.shape[:-1], 172))

    Slow.batched = batched
    results = evaluate({"slow": Slow()}, episodes=24)
    assert results.summary["decision_s"].item() == pytest.approx(0.002 / (8 if batched else 1))
    assert re.search(shown, str(results)) and "CPU threads: 3" in str(results)
    assert results.record()["agents"]["slow"].items() >= {"threads": 3, "batch_size": 8 * batched}.items()
    assert results.figure("speed").axes[0].lines[-1].get_xdata()[0] == 1e3 * results.summary["decision_s"].item()
    assert "n/a" in str(evaluate({"slow": Slow()}, episodes=1))


def test_training_runs_pool_into_one_row_and_keep_their_own():
    runs = {seed: agents.make("random", "indoor", seed=seed) for seed in (3, 4, 5)}
    results = evaluate({"mine": runs, "rzf": agents.make("rzf", "indoor")}, "indoor", 20)
    alone = [evaluate({"x": agents.make("random", "indoor", seed=seed)}, "indoor", 20) for seed in runs]
    rewards = np.array([one.episodes["reward"] for one in alone])
    half = np.hypot(*(stats.sem(x) * stats.t.ppf(0.975, len(x) - 1) for x in (rewards.mean(0), rewards.mean(1))))
    row = results.summary.iloc[0]
    assert (row["runs"], row["reward"], row["reward_high"]) == pytest.approx((3, rewards.mean(), rewards.mean() + half))
    results.save("out", figures=False)
    seeds = pd.read_csv("out/seeds.csv")
    assert seeds["run"].tolist() == [3, 4, 5] and seeds["reward"].tolist() == pytest.approx(rewards.mean(1))
    assert "run 4 &" in Path("out/table.tex").read_text() and "mine (3 runs)" in str(results)
    pd.testing.assert_frame_equal(Results.load("out").episodes, results.episodes, check_exact=True)
    broken = evaluate({"mine": [runs[3], object()], "rzf": runs[4]}, "indoor", 3)
    assert list(broken.outcomes) == ["rzf"] and "run 1" in broken.failures["mine"]


def test_a_gap_holds_the_spread_of_the_leaders_runs():
    leader, other = np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([[0.0, 1.0]])
    assert gap_of(leader, other) == pytest.approx((2, 2 - 12.7062, 2 + 12.7062), abs=1e-3)


def test_an_outcome_survives_as_plain_arrays():
    outcome = evaluate(compared("rzf"), "indoor", 4).outcomes["rzf"]
    np.savez("job.npz", **outcome.arrays())
    with np.load("job.npz", allow_pickle=False) as saved:
        back = Outcome.from_arrays(saved)
    np.testing.assert_equal(vars(back), vars(outcome))
    with np.load(DATA / "formats/job-v1.npz") as saved:
        assert len(Outcome.from_arrays(saved).metrics) == 5


def test_a_long_run_lives_on_disk_with_the_same_results(monkeypatch):
    held = evaluate(compared("mrt", "rzf"), "indoor", 300, reference="rzf", priced_bound=False)
    monkeypatch.setattr(budgets, "HELD_RESULTS", 0)
    monkeypatch.setattr(budgets, "FILE_CHUNK", 64 * 70)
    spilled = evaluate(compared("mrt", "rzf"), "indoor", 300, reference="rzf", priced_bound=False, keep_designs="npz")
    assert isinstance(spilled.outcomes["rzf"].metrics["reward"], OnDisk)
    spilled.save("out")
    for results in (spilled, Results.load("out")):
        pd.testing.assert_frame_equal(results.episodes, held.episodes, check_exact=True)
        untimed = [name for name in held.summary if not name.startswith("decision_s")]
        pd.testing.assert_frame_equal(results.summary[untimed], held.summary[untimed], rtol=1e-9)


def test_every_interval_holds_the_spread_between_seeds():
    """Within a run all episodes are alike, so an interval is that of the three runs' means alone."""
    values = np.repeat([[1.0], [2.0], [6.0]], 50, axis=1)
    expected = stats.ttest_1samp([1, 2, 6], 0).confidence_interval()
    assert mean_of(values)[1:] == pytest.approx(expected)
    assert gap_of(values, np.zeros((1, 50)))[1:] == pytest.approx(expected)
    assert gap_of(np.zeros((1, 50)), values)[1:] == pytest.approx([-expected.high, -expected.low])
    shares = np.array([0.4, 0.5, 0.6])
    flags = np.arange(100_000) < 100_000 * shares[:, None]
    assert share_of(flags)[1:] == pytest.approx(stats.ttest_1samp(shares, 0).confidence_interval(), abs=1e-4)


def test_pieces_do_not_change_an_interval(monkeypatch):
    values = np.random.default_rng(0).normal(size=(1, 1000)) + np.linspace(0, 9, 1000)
    monkeypatch.setattr(budgets, "FILE_CHUNK", 64 * 77)
    assert mean_of(values)[1:] == pytest.approx(stats.ttest_1samp(values[0], 0).confidence_interval())


def test_saving_takes_no_memory_for_each_row(monkeypatch):
    monkeypatch.setattr(budgets, "FILE_CHUNK", 2**17)
    peaks = []
    for episodes in (2500, 10_000):
        results = evaluate(compared("random"), "indoor", episodes)
        results.save("out", overwrite=True, figures=False)
        tracemalloc.start()
        results.save("out", overwrite=True, figures=False)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 7500 * 10


def test_a_run_that_cannot_be_kept_is_refused_before_any_work(cli, monkeypatch):
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage._replace(free=10**9))
    status, _, errors = cli("evaluate --agents rzf --episodes 100000000 --out out")
    assert status == 2 and "GB free" in errors and not Path("out").exists()
    with pytest.raises(InputError, match="TMPDIR"):
        evaluate({"never built": lambda scenario: pytest.fail()}, episodes=10**8)


def test_failures_never_cost_earlier_results():
    evaluate(compared("mrt", "zf"), "indoor", 4).save("out")
    before = {path.name: path.read_bytes() for path in Path("out").iterdir()}
    with pytest.raises(InputError, match="nothing is saved"):
        evaluate({"zf": object()}, "indoor", 4).save("out", overwrite=True)
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == before
    evaluate(compared("mrt") | {"zf": object()}, "indoor", 4).save("out", overwrite=True, figures=False)
    (earlier,) = Path("out").glob("earlier-*")
    assert {path.name: path.read_bytes() for path in earlier.iterdir()} == before
    assert list(Results.load("out").outcomes) == ["mrt"] and not list(Path("out").glob("*.png"))


@pytest.mark.parametrize("damage", [lambda rows: rows[:-1], lambda rows: rows[:4], lambda rows: rows[:1] + rows[:0:-1]])
def test_a_cut_or_sorted_table_is_refused(damage):
    evaluate(compared("mrt", "zf"), "indoor", 3).save("out", figures=False)
    path = Path("out/episodes.csv")
    path.write_text("".join(damage(path.read_text().splitlines(keepends=True))))
    with pytest.raises(InputError, match=r"episodes\.csv"):
        Results.load("out")


def test_tables_beside_another_runs_record_are_refused():
    for seed in (0, 1):
        evaluate(compared("mrt"), "indoor", 3, seed).save(f"out{seed}", figures=False)
    shutil.copy("out1/episodes.csv", "out0")
    with pytest.raises(InputError, match="not those of the run in record"):
        Results.load("out0")


def test_the_printed_tables_fit_a_redirected_windows_console():
    runs = {"mine": [agents.make("random", seed=seed) for seed in (0, 1)]}
    text = str(
        evaluate(runs | {"rzf": agents.make("rzf"), "bad": object()}, "paper", 6, reference="mine", priced_bound=False)
    )
    assert text.encode("cp1252").decode("cp1252") == text


def test_columns_may_be_added_or_moved():
    results = evaluate(compared("mrt"), "indoor", 3)
    results.save("out", figures=False)
    table = pd.read_csv("out/episodes.csv", dtype=str).assign(remark="checked")
    table[table.columns[::-1]].to_csv("out/episodes.csv", index=False, lineterminator="\r\n", encoding="utf-8-sig")
    pd.testing.assert_frame_equal(Results.load("out").episodes, results.episodes, check_exact=True)


def test_stored_results_open_whatever_their_settings_and_save_again():
    shutil.copytree(DATA / "formats/results-v1", "old")
    record = json.loads(Path("old/record.json").read_text())
    record["scenario"] |= {"harvester": "logistic", "harvester_saturation_dbm": -10.0}
    Path("old/record.json").write_text(json.dumps(record))
    with pytest.raises(InputError):
        Scenario(**record["scenario"])
    old = Results.load("old")
    assert "8.40 ±1.77" in str(old)
    old.save("new")
    pd.testing.assert_frame_equal(Results.load("new").summary, old.summary)


def test_format_versions_2_to_4_open_whole_and_save_again():
    for name in ("results-v2", "results-v3", "results-sequential-v4", "results-sequential-v2"):
        results = Results.load(DATA / "formats" / name)
        results.save(name, figures=False)
        assert str(Results.load(name)) == str(results)
        for table, found in (("summary", results.summary), ("episodes", results.episodes)):
            stored = pd.read_csv(DATA / "formats" / name / f"{table}.csv").select_dtypes("number").dropna(axis=1)
            np.testing.assert_allclose(found[stored.columns].astype(float), stored, rtol=1e-6, atol=1e-12)
    assert results.first_episodes["rzf"]["battery"].shape == (3, 2)


def test_results_made_with_a_plugin_open_without_it():
    Path("plugin.py").write_text(
        "import polar_env\nopen('imported', 'w').close()\n"
        "polar_env.register_objective('first', lambda s, rates, powers, sent, scale=1.0: scale * rates[..., 0])"
    )
    Path("mine.py").write_text("import agents\nmake = lambda scenario: agents.make('random', scenario)")
    line = "evaluate --plugin plugin.py --objective first --scale 2 --agents mine.py:make --episodes 3 --out out"
    command = "import sys; from agents.experiments.cli import main; sys.exit(main(sys.argv[1:]))"
    subprocess.run([sys.executable, "-c", command, *line.split(), "--no-figures"], check=True)
    Path("imported").unlink()
    results = Results.load("out")
    results.save("again")
    assert "objective=first" in str(results) and results.scenario.scale == 2 and not Path("imported").exists()
    np.testing.assert_allclose(results.episodes["objective"], 2 * results.episodes["rate_0"], rtol=1e-6)


def test_figures_plot_the_numbers_and_give_an_agent_one_look():
    results = evaluate(compared("random", "rzf") | {"mine": agents.make("mrt", "indoor")}, "indoor", 30)
    speed, (rates, harvest) = results.figure("speed").axes[0], results.figure("users").axes
    assert speed.get_yscale() == "log"
    assert [line.get_ydata()[0] for line in (speed.lines[0], speed.lines[-1])] == results.summary["gap_to_best"][
        [0, 2]
    ].tolist()
    kept = results.outcomes["mine"].users
    assert rates.lines[2].get_xdata()[[0, -1]].tolist() == [kept["rates"].min(), kept["rates"].max()]
    assert harvest.lines[2].get_xdata()[-1] == pytest.approx(10 * np.log10(kept["harvested_w"].max() * 1000))
    assert (rates.lines[0].get_fillstyle(), rates.lines[2].get_fillstyle()) == ("none", "full")
    assert (speed.lines[1].get_marker(), rates.get_ylabel()) == ("None", "CDF")  # The best is a bare line.
    with pytest.raises(InputError, match="unknown figure 'episode'"):
        results.figure("episode")
    alone = evaluate({"mine": agents.make("zf")}, episodes=2).figure().axes[1].lines[0]
    assert len({(line.get_color(), line.get_marker()) for line in (speed.lines[-1], rates.lines[2], alone)}) == 1


def test_a_users_agent_shares_neither_marker_nor_colour_with_any_in_its_figure():
    assert len({tuple(style.values()) for style in agent_styles(agents.AGENTS).values()}) == len(agents.AGENTS)
    for number in range(100):
        styles = agent_styles(["gnn", "rzf", "multistart", "wmmse", f"net{number}", "mine", "other"]).values()
        assert len({style["marker"] for style in styles}) == len({style["color"] for style in styles}) == 7


def test_a_latex_table_keeps_text_as_text():
    table = tabular([["Agent", "Power (µW)"]], [[r"[a]_b&\input{x}% δ", "-4.00 ±1.00"]]).decode()
    assert r"{[}a]\_b\&\textbackslash{}input\{x\}\% $\delta$ & $-$4.00$\pm$1.00 \\" in table and table.isascii()


def test_a_wide_table_continues_below_and_loses_no_cell():
    """In 8-point Times such a cell is 38.6 pt wide and the name 24 pt, so with their gaps five fit 252 pt."""
    cells = [f"{10 + index}.00 ±0.50" for index in range(12)]
    rows = re.findall(r"^random & (.*) ..$", tabular([["x", *"abcdefghijkl"]], [["random", *cells]]).decode(), re.M)
    assert [row.count("&") + 1 for row in rows] == [4, 4, 4]
    assert " & ".join(rows).replace(r"$\pm$", " ±").split(" & ") == cells


def test_captions_and_footnotes_give_the_marks_without_a_scenarios_fields():
    scenario = Scenario.load("indoor", x_range_m=(-2, 2))
    evaluate({"a": agents.make("rzf", scenario)}, "indoor", 3).save("out")
    for name in ("table.tex", "figure-caption.tex", "users-caption.tex"):
        assert "{*}a: made for another scenario." in Path("out", name).read_text()
    assert "3 channel realisations" in Path("out/table-caption.tex").read_text()
    assert mark_notes([{"agent": "a", "notes": "x (p, q=(1, 2)); y (z)"}]) == ["*a: x; y."]
