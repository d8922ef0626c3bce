"""How a sweep's settings become jobs, and which are refused before any work."""

import json
from pathlib import Path

import numpy as np
import pytest

import agents
from agents.experiments.commands.reproduce import FIGURES, QUICK_RECIPE, quick
from agents.experiments.sweep.jobs import perform
from agents.experiments.sweep.own_code import libraries
from agents.experiments.sweep.plan import make_plan
from agents.experiments.sweep.settings import Sweep, parse_vary
from polar_env import InputError, Scenario, sample_channels

SMALL = {"num_users": 2, "antennas_x": 2, "antennas_z": 1}
TINY_RECIPE = {"iterations": 1, "validation_episodes": 2}


def jobs_of(**settings):
    return list(make_plan(Sweep(**settings)).jobs.values())


def recipes_of(**settings):
    return [job.recipe for job in jobs_of(**settings) if job.recipe]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--channels g.npy --vary inverse_xpd=0.1,0.5", "inverse_xpd has no effect on channels from a file"),
        ("--channels g.npy --rician-db 3", "rician_db has no effect on channels from a file"),
        ("--channels g.npy --agents rzf,channel=depolarized", "channel has no effect"),
        ("--vary harvester_midpoint_dbm=-26,-25", "harvester_midpoint_dbm has no effect"),
        ("--harvester-midpoint-dbm -25 --vary num_users=2,3", "harvester_midpoint_dbm has no effect"),
        ("--agents rzf,polarization=slant --vary phase_bits=1,2", "phase_bits has no effect"),
        ("--vary battery_slots=1,2", "battery_slots has no effect with slots = 1"),
        ("--channels-gain-db -70", "--channels-gain-db has no effect"),
        ("--iterations 5", "--iterations has no effect, since no agent is trained"),
        ("--agents gnn,checkpoint=paper --learning-rate 0.1", "--learning-rate has no effect"),
        ("--agents unrolled-gnn --train-seeds 0", "--train-seeds has no effect"),
        ("--train-channels g.npy", "--train-channels has no effect"),
        ("--convergence", "--convergence has no effect"),
        ("--agents dnn --updates 3", "--updates has no effect"),
        ("--agents dnn,iterations=3 --iterations 5", "--iterations has no effect, since each agent"),
        ("--agents dnn,seed=1 --train-seeds 2 3", "--train-seeds has no effect, since each agent"),
        ("--agents rzf,num_users=2 --num-users 3", "num_users has no effect, since every agent"),
        ("--agents rzf,num_users=2 --vary num_users=3,4", "which the sweep varies"),
        ("file.toml --max-power-dbm 10", "max_power_dbm is both set and varied"),
        ("--include g.npy", "--include has no effect"),
        ("--redraw --resume", "--resume has no effect"),
        ("--device cuda", "--device has no effect"),
        ("--workers 2 --scheduler tcp://127.0.0.1:1", "--workers has no effect"),
        ("--vary num_users=2,2.0", "must differ"),
        ("--vary num_user=2,3", "did you mean 'num_users'"),
        ("--vary seed=2,3", "unknown field"),
        ("--agents wmmse --vary iterations=0,3", "wmmse: iterations = '0'"),
        ("--agents wmmse,iterations=2 --vary iterations=1,3", "sets its own"),
        ("--vary num_users=2,3 antennas_x=2 --together num_users antennas_x", "have [2, 1] values"),
        ("--vary num_users=2,3 --together num_users antennas_x", "two or more of the varied"),
        ("--vary num_users=2,2 antennas_x=3,3 --together num_users antennas_x", "must differ"),
        ("--vary rate_weight=1:2,1", "rate_weight has 2 values"),
        ("--vary rate_weight=[1,2,1,1],1", "with colons"),
        ("--metric drop_rate", "drop_rate cannot be plotted"),
        ("--metric sumrate", "did you mean 'sum_rate'"),
        ("--agents dnn --convergence --metric fairness", "training curves hold"),
        ("--agents dnn --convergence --x-metric reward", "--x-metric has no effect"),
        ("--agents dnn --channels g.npy", "--train-channels"),
        ("--agents missing.py:Policy", "no policy file at missing.py"),
    ],
)
def test_what_is_refused_leaves_nothing_behind(cli, line, message):
    np.save("g.npy", sample_channels(Scenario(), 2, 0))
    Path("file.toml").write_text("[vary]\nmax_power_dbm = [20, 30]")
    status, _, errors = cli(f"sweep {line} --out out")
    assert status == 2 and message in errors and errors.count("\n") == 1
    assert not Path("out").exists()


def test_each_point_takes_the_fields_that_it_can_use():
    vary = parse_vary(["harvester=linear,logistic", "harvester_midpoint_dbm=-25,-24"])
    plan = make_plan(Sweep(fields={"harvester_saturation_dbm": -27}, vary=vary))
    assert [cell.values["harvester_midpoint_dbm"] for cell in plan.cells] == [-25, -24] * 2
    fields = [
        (job.scenario["harvester_saturation_dbm"], job.scenario["harvester_midpoint_dbm"]) for job in plan.jobs.values()
    ]
    assert fields == [(-24, -26), (-27, -25), (-27, -24)]
    (first, second) = jobs_of(fields={"num_users": 2}, vary=parse_vary(["harvest_threshold_dbm=-30:none,-35"]))
    assert (first.scenario["harvest_threshold_dbm"], second.scenario["harvest_threshold_dbm"]) == ((-30, None), -35)


def test_training_settings_reach_the_agents_that_have_them():
    assert [recipe["seed"] for recipe in recipes_of(agents=["dnn,seed=1", "dnn,seed=2", "dnn"])] == [1, 2, 0]
    assert [recipe["seed"] for recipe in recipes_of(agents=["dnn,seed=1", "gnn"], train_seeds=[4, 5])] == [1, 4, 5]
    assert recipes_of(agents=["ppo,form=full", "dnn,iterations=3"], recipe={"iterations": 7, "updates": 2}) == [
        {"iterations": 7, "updates": 2, "form": "full", "seed": 0},
        {"iterations": "3", "seed": 0},
    ]


def test_a_job_is_known_by_its_settings_weights_and_libraries(monkeypatch):
    agents.train("dnn", Scenario(**SMALL), "run", **TINY_RECIPE)
    base = {"agents": ["rzf", "dnn,checkpoint=run"], "fields": SMALL}
    before = {job.key for job in jobs_of(**base)}
    for change in ({"seed": 1}, {"episodes": 5}, {"fields": SMALL | {"rician_db": 1}}):
        assert not before & {job.key for job in jobs_of(**base | change)}
    assert before == {job.key for job in jobs_of(**base, metric="fairness", title="Other")}
    agents.train("dnn", Scenario(**SMALL), "run", overwrite=True, seed=1, **TINY_RECIPE)
    assert len(before & {job.key for job in jobs_of(**base)}) == 1
    monkeypatch.setitem(libraries(), "numpy", "0.1")
    assert not before & {job.key for job in jobs_of(**base)}


def test_a_job_is_known_by_its_estimators_training_file_and_takes_it_along():
    keys = []
    for seed in (0, 1):
        np.save("draws.npy", sample_channels("pilots", 4, seed))
        (job,) = jobs_of(agents="rzf,estimator=lmmse,training_file=draws.npy", scenario="pilots", episodes=2)
        keys.append(job.key)
    contents = [[file.read() for file in group] for group in job.inputs]
    Path("draws.npy").unlink()
    assert keys[0] != keys[1] and perform(job, None, contents, None)


def test_a_job_is_known_by_its_agents_options():
    agents = ["multistart,effort=1,label=a", "multistart,effort=2,label=b", "multistart,effort=1,label=same"]
    assert [job.name for job in jobs_of(agents=agents)] == ["a", "b"]


@pytest.mark.parametrize("settings", [{"channels": "g.npy"}, {"train_channels": "g.npy", "agents": "dnn"}])
def test_a_job_is_known_by_the_draws_in_its_channel_file(settings):
    keys = []
    for seed in (0, 1, 0):
        np.save("g.npy", sample_channels(Scenario(**SMALL), 20, seed))
        keys.append({job.key for job in jobs_of(**settings, fields=SMALL)})
    assert keys[0] == keys[2] and not keys[0] & keys[1]


def test_trained_draws_are_refused_in_any_order_and_format():
    draws = sample_channels(Scenario(**SMALL), 30, 0)
    np.save("train.npy", draws[:20])
    np.savez("test.npz", H=draws[:16:-1].astype(np.complex128))
    agents.train("dnn", Scenario(**SMALL), "run", channels="train.npy", **TINY_RECIPE)
    for settings in ({"agents": "dnn", "train_channels": "train.npy"}, {"agents": "dnn,checkpoint=run"}):
        settings |= {"fields": SMALL, "channels": "test.npz"}
        with pytest.raises(InputError, match=r"3 of the draws in test\.npz.*--allow-trained-draws"):
            jobs_of(**settings)
        assert jobs_of(**settings, episodes=10)
        assert jobs_of(**settings, allow_trained_draws=True)[-1].evaluation.allow_trained_draws


def test_a_files_checkpoint_named_like_a_preset():
    agents.train("dnn", Scenario(**SMALL), "study/indoor", **TINY_RECIPE)

    def weights(checkpoint):
        Path("study/s.toml").write_text(f"agents = {json.dumps(f'dnn,checkpoint={checkpoint}')}")
        (job,) = make_plan(Sweep.read(Path("study/s.toml"))).jobs.values()
        return Path(job.weights.path)

    assert weights("./indoor") == Path("study/indoor/weights.safetensors").absolute()
    assert weights("preset:indoor").name == "dnn.indoor.safetensors"
    with pytest.raises(InputError, match="ambiguous"):
        weights("indoor")


def test_a_files_errors_name_their_line_and_it_loads_no_plugin(cli):
    Path("bad.toml").write_text('agents = "rzf"\n[vary]\nnum_users = [2, 0]\n')
    assert "line 3: num_users = 0" in cli("sweep bad.toml")[2]
    Path("bad.toml").write_text('plugin = ["mine.py"]')
    assert "pass --plugin" in cli("sweep bad.toml")[2]


def test_one_job_a_scenario_computes_the_priced_bound():
    jobs = jobs_of(agents=["rzf", "mrt", "rzf,polarization=slant"], reference="mrt")
    assert [job.name for job in jobs if job.evaluation.priced_bound] == ["mrt", "rzf,polarization=slant"]


def test_every_figure_plans():
    sweeps = {path.stem: Sweep.read(path) for path in FIGURES.glob("*.toml")}
    plans = {name: make_plan(sweep) for name, sweep in sweeps.items()}
    assert len(plans) == 21 and all(make_plan(quick(sweep), QUICK_RECIPE).jobs for sweep in sweeps.values())
    assert next(job.recipe for job in plans["fig2a"].jobs.values() if job.recipe) == {"seed": 0}  # Table I's.
    for name in ("each-end", "insertion-loss", "pilot-power", "coherence"):
        assert {job.scenario["user_gain_db"] for job in plans[name].jobs.values()} == {0}
    assert len(plans["insertion-loss"].jobs) == 5 * 7 + 3  # A fixed kind is evaluated once.


def test_fields_vary_together_along_one_axis_of_the_grid():
    vary = {"num_users": [2, 2, 3], "rician_db": [0, 5], "antennas_x": [2, 4, 4]}
    cells = make_plan(Sweep(vary=vary, together=["antennas-x", "num_users"])).cells
    assert [tuple(cell.values[name] for name in vary) for cell in cells] == [
        (users, rician_db, columns) for users, columns in ((2, 2), (2, 4), (3, 4)) for rician_db in (0, 5)
    ]


def test_a_varied_option_reaches_the_agents_that_have_it_and_set_none():
    jobs = jobs_of(agents=["wmmse", "wmmse,iterations=9,label=own", "rzf", "dnn"], vary={"iterations": [1, 2]})
    options = [(job.spec.label, job.spec.options.get("iterations")) for job in jobs if job.spec.label != "dnn"]
    assert options == [("wmmse", "1"), ("own", "9"), ("rzf", None), ("wmmse", "2")]
    assert [job.recipe["iterations"] for job in jobs if job.recipe] == ["1", "2"]
    Path("mine.py").write_text("def make(scenario, depth=1): ...")
    jobs = jobs_of(agents=["mine.py:make"], vary={"depth": [3, 4]})
    assert [job.spec.options for job in jobs] == [{"depth": "3"}, {"depth": "4"}]
