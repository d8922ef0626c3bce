"""`multistart` away from the presets: at the edges, against every other solver, and on fields it never heard of."""

import runpy
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import DATA, ROOT, WithFeederLoss, played, random_problem, score_feeder_loss

import agents
import polar_env
from agents.experiments.specs import Spec
from agents.optimiser import Prices, Search
from agents.optimiser.constants import constant_rule
from agents.optimiser.search import new_trace, quick_effort
from polar_env import InputError, Scenario, sample_channels

STRESS = runpy.run_path(str(ROOT / "scripts" / "stress_search.py"))
GAPS = runpy.run_path(str(ROOT / "scripts" / "gaps.py"))
EDGES = dict.fromkeys(("textbook", "close-users", "overloaded", "at-the-ceiling"), 32)
EDGES |= {"saturated": 16, "one-bit": 16, "two-bits": 8}


@pytest.mark.parametrize(("name", "draws"), EDGES.items())
@pytest.mark.parametrize(("agent", "most"), [("multistart", 0.003), ("unrolled-gnn", 0.02)])
def test_near_the_best_known_designs_at_the_edges(agent, most, name, draws):
    assert GAPS["measure"](Spec.parse(agent), name, draws)[0] < most


def test_the_table_of_gaps_takes_any_agent_and_gives_no_mean_to_one_that_skips_a_set(capsys):
    Path("mine.py").write_text(
        "import agents\n"
        "def make(scenario):\n"
        "    return agents.make('zf', scenario) if scenario.objective != 'min-rate' else None\n"
    )
    GAPS["main"](["--agents", "rzf", "mine.py:make", "--sets", "indoor", "problems"])
    output, errors = capsys.readouterr()
    rows = {line[:24].strip(): line[24:].split() for line in output.splitlines()}
    with np.load(DATA / "best-rewards/presets/indoor.npz") as known:
        own = played(agents.make("rzf", "indoor"), "indoor", known["channels"])
        assert rows["indoor"][:2] == [
            f"{1 - own.reward.sum() / known['reward'].sum():.2%}",  # Those designs pay no penalty.
            f"({own.feasible.mean():.0%})",
        ]
    gaps = [float(cells[0].rstrip("%")) for cells in list(rows.values())[2:]]
    assert gaps[10:] == pytest.approx([np.mean(gaps[:10]), max(gaps[:10])], abs=0.01)
    assert rows["PROBLEMS: MEAN"][1] == "n/a" and "mine.py:make on min-rate: failed" in errors


@pytest.mark.parametrize("seed", range(1, 4))
def test_a_slice_of_the_stress_script(seed):
    assert STRESS["gap"](seed, draws=2)[0] <= STRESS["MOST_GAP"]


@pytest.mark.parametrize("seed", range(24))
def test_no_textbook_solver_beats_it_on_any_draw(seed):
    scenario = random_problem(seed, extreme=True) if seed % 2 else STRESS["random_scenario"](100 + seed)
    scenario = scenario.replace(estimation_nmse_db=None)
    channels = sample_channels(scenario, 3, seed)
    ours = played(agents.make("multistart", scenario, effort=0.2), scenario, channels).reward
    for name in ("mrt", "zf", "rzf", "wmmse"):
        try:
            rival = agents.make(name, scenario)
        except InputError:
            continue
        assert (played(rival, scenario, channels).reward < ours + 0.15).all(), name


def test_a_textbook_solver_takes_over_where_the_search_fails(monkeypatch):
    agent, channels = agents.make("multistart", "indoor"), sample_channels("indoor", 6, 0)
    answers = agent.search.answers(channels)
    answers.beams[:] = 1
    answers.leaders[3:, 0] += 1
    monkeypatch.setattr(agent.search, "answers", lambda channels: answers)
    each = [played(agents.make(name, "indoor"), "indoor", channels).reward for name in ("mrt", "zf", "rzf", "wmmse")]
    best = np.r_[np.max(each[:3], 0)[:3], np.max(each, 0)[3:]]
    np.testing.assert_allclose(played(agent, "indoor", channels).reward, best, atol=0.1)


def test_coarse_phases_earn_what_a_fixed_polarization_on_their_grid_does():
    fixed = Scenario.load("indoor", num_users=6, antennas_x=9, harvest_threshold_dbm=-26, rician_db=10)
    channels = sample_channels(fixed, 4, 0, "evaluation")
    coarse, circular = (
        played(agents.make("multistart", scenario), scenario, channels).reward
        for scenario in (fixed.replace(phase_bits=2), fixed.replace(polarization="circular"))
    )
    assert (coarse > circular - 0.15).all()


@pytest.mark.parametrize("ceiling_w", [3e-7, 1e-6, 1.05e-6])
@pytest.mark.parametrize("agent", ["multistart", "unrolled-gnn"])
def test_one_user_with_a_saturating_harvester_meets_a_grid_search(agent, ceiling_w):
    class Saturating:
        def __init__(self, scenario, ceiling_w=1e-5):
            self.ceiling_w = ceiling_w

        def output_w(self, input_w):
            return 0.8 * input_w / (1 + 0.8 * input_w / self.ceiling_w)

    polar_env.register_harvester("reference-saturating", Saturating)
    scenario = Scenario.load(
        "indoor", num_users=1, polarization="linear", harvester="reference-saturating", ceiling_w=ceiling_w
    )
    channels, splits = sample_channels(scenario, 16, 0), np.linspace(0, 1, 2000)[:, None]
    signal_w = 2 * (abs(channels[:, 0, :, 0, 0]) ** 2).sum(1)
    rates = np.log2(1 + splits * signal_w / (1e-9 * splits + 1e-9))
    harvests = Saturating(scenario, ceiling_w).output_w((1 - splits) * (signal_w + 1e-9)) / 1e-6
    best = (rates - 10 * np.maximum(1 - rates, 0) - 50 * np.maximum(1 - harvests, 0)).max(0)
    np.testing.assert_allclose(played(agents.make(agent, scenario), scenario, channels).reward, best, atol=0.05)


def test_a_split_smaller_than_an_action_can_hold_still_decodes():
    scenario = Scenario.load("indoor", num_users=1, decoder_noise_dbm=-200, harvest_threshold_dbm=0)
    assert (played(agents.make("unrolled-gnn", scenario), scenario, sample_channels(scenario, 8, 0)).rates > 10).all()


def test_on_a_new_field_it_falls_back_to_gradient_ascent_and_the_others_refuse(monkeypatch):
    """Losing 6 dB in the feeder is the same problem as sending 6 dB less."""
    score_feeder_loss(monkeypatch)
    plain = Scenario.load("indoor", num_users=2, antennas_x=2, max_power_dbm=24)
    lossy, channels = (
        WithFeederLoss(**dict(plain) | {"max_power_dbm": 30, "feeder_loss_db": 6}),
        sample_channels(plain, 3, 0),
    )
    ours, right = (
        played(agents.make("multistart", each, effort=0.25), each, channels).reward for each in (lossy, plain)
    )
    np.testing.assert_allclose(ours, right, atol=0.2)
    assert played(agents.make("multistart", plain.replace(max_power_dbm=30)), lossy, channels).reward.max() < -20
    for name in (
        "mrt",
        "zf",
        "rzf",
        "wmmse",
        "sca",
        "unrolled-gnn",
        "myopic",
        "drift-plus-penalty",
        "price-gnn",
    ):
        with pytest.raises(InputError, match="feeder_loss_db=6"):
            agents.make(name, lossy)


def test_it_keeps_its_reward_under_a_limit_on_each_antenna():
    limited, channels = Scenario.load("indoor", antenna_power_dbm=18), sample_channels("indoor", 6, 0)
    kept, free = (played(agents.make("multistart", each, effort=0.25), each, channels) for each in (limited, "indoor"))
    assert kept.reward.mean() > 0.975 * free.reward.mean()


CHANNELS, PRICES = sample_channels("indoor", 3, 0), Prices.of(Scenario.load("indoor"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"channels": CHANNELS[:, :3]}, r"channels must have shape \(3, 4, 16, 2, 2\)"),
        ({"channels": CHANNELS.repeat(3, 1)}, "channels must have shape"),
        ({"channels": CHANNELS[:, :, :8]}, "channels must have shape"),
        ({"channels": CHANNELS[0]}, "channels must have shape"),
        ({"channels": CHANNELS * np.nan}, "channels must be finite"),
        ({"error": np.ones((2, 4))}, r"error must have shape \(3, 4\)"),
        ({"error": np.ones((3, 5))}, "error must have shape"),
        ({"error": np.ones(4)}, "error must have shape"),
        ({"error": -np.ones((3, 4))}, "error must be 0 or more"),
        ({"prices": PRICES._replace(rate_worth=np.ones((2, 4)))}, "rate_worth must have shape"),
        ({"prices": PRICES._replace(harvest_levels=np.ones((1, 4, 1)))}, "harvest_levels must have shape"),
        ({"prices": Prices.of(Scenario.load("dense"))}, "rate_worth must have shape"),
        ({"prices": PRICES._replace(rate_prices=-PRICES.rate_prices)}, "rate_prices must be 0 or more"),
        ({"trace": new_trace(3)}, "the trace's features"),
        ({"trace": new_trace(4, 0)}, "the trace's features"),
    ],
)
def test_compiled_code_gets_only_what_fits(arguments, message):
    with pytest.raises(InputError, match=message):
        Search("indoor").solve(**{"channels": CHANNELS} | arguments)


def test_a_rule_or_an_effort_that_does_not_fit_is_refused():
    rule = constant_rule(0.25, 8)
    with pytest.raises(InputError, match="the rule's rates"):
        Search("indoor", rule._replace(phase_rule=rule.phase_rule._replace(rates=np.ones((11, 2)))))
    with pytest.raises(InputError, match="at least one start"):
        Search("indoor", effort=quick_effort(Scenario())._replace(most_rounds=0))


def test_prices_for_each_draw_mix_with_prices_for_all():
    search, each = Search("indoor"), PRICES._replace(harvest_levels=PRICES.harvest_levels.repeat(3, 0))
    np.testing.assert_array_equal(search.solve(CHANNELS, each).beams, search.solve(CHANNELS).beams)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_ctrl_c_stops_one_large_draw():
    """Left alone, this draw would take hours."""
    program = """if True:
        import agents, os, signal, threading, polar_env
        signal.signal(signal.SIGINT, signal.default_int_handler)
        agents.make("unrolled-gnn", "paper").act([1.0] * 516)
        scenario = polar_env.Scenario.load("dense", num_users=200, antennas_x=64)
        agent, channels = agents.make("multistart", scenario, effort=100), polar_env.sample_channels(scenario, 1, 0)
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        agent.solve(channels)
    """
    stopped = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=180)
    assert stopped.returncode == -signal.SIGINT and "in answers" in stopped.stderr
