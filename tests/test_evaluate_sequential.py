"""Evaluation on scenarios with slots."""

import tracemalloc
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import agents
import polar_env
from polar_env import InputError, Results, Scenario, evaluate
from polar_env.evaluation import figure, recorder, rollout
from polar_env.evaluation.episodes import EvaluationEpisodes
from polar_env.model.encoding import action_size, observation_size

SHORT = Scenario.load(
    "office", slots=12, num_users=3, battery_slots=2, buffer_slots=1, arrival_probability=0.5, rate_threshold=3
)


class Recorder:
    """Acts as `rzf`, and keeps what it is shown."""

    def __init__(self, batched):
        self.batched, self.inner, self.episodes = batched, agents.make("rzf", SHORT.one_step()), []

    def reset(self):
        self.episodes.append([])

    def act(self, observation):
        self.episodes[-1].append(observation)
        return self.inner.act(observation[..., :-6])


def test_the_means_are_those_of_the_env_on_the_same_traces():
    results = evaluate({"rzf": agents.make("rzf", SHORT.one_step())}, SHORT, 4, 1)
    episodes, agent = EvaluationEpisodes(SHORT, 4, 1), agents.make("rzf", SHORT.one_step())
    env, rows = gymnasium.make("PolarSWIPTSequential-v0", scenario=SHORT), []
    for group in next(episodes.groups()).singly():
        slots = list(episodes.traces(group))
        given = {name: np.concatenate([getattr(slot, name) for slot in slots]) for name in ("channels", "arrivals")}
        observation, steps = env.reset(options=given)[0], []
        for _ in slots:
            observation, reward, _, _, info = env.step(agent.act(observation[:-6]))
            steps.append(info | {"reward": reward})
        dropped, outage, rates, rewards = (
            np.array([s[key] for s in steps]) for key in ("dropped", "outage", "rates", "reward")
        )
        mean_rates = rates.mean(0)
        rows.append(
            {
                "reward": rewards.mean(),
                "drop_rate": dropped.sum() / given["arrivals"].sum(),
                "outage_rate": outage.mean(),
                "rate_outage": (dropped > 3e-4).mean(),
                "energy_outage": (outage > 1e-4).mean(),
                "feasible": ((dropped <= 3e-4) & (outage <= 1e-4)).all(1).mean(),
                "fairness": mean_rates.sum() ** 2 / (3 * mean_rates @ mean_rates),
                "rate_2": mean_rates[2],
            }
        )
    expected = pd.DataFrame(rows)
    np.testing.assert_allclose(results.episodes[expected.columns], expected, rtol=1e-3, atol=1e-5)
    assert (expected.max() != 0).all()
    interval = stats.ttest_1samp(expected["reward"], 0).confidence_interval()
    assert results.summary[["reward_low", "reward_high"]].iloc[0].tolist() == pytest.approx(list(interval), rel=1e-3)


def test_a_policy_meets_whole_episodes_in_order_whatever_the_batches():
    single, batched = Recorder(False), Recorder(True)
    results = evaluate({"single": single, "batched": batched}, SHORT, 5, chunk_size=3)
    assert [np.shape(seen)[:2] for seen in batched.episodes] == [(12, 3), (12, 2)]
    assert np.shape(single.episodes) == (5, 12, observation_size(SHORT) + 6)
    np.testing.assert_allclose(np.concatenate(batched.episodes, 1).swapaxes(0, 1), single.episodes, atol=1e-3)
    assert all(seen.base is None for seen in single.episodes[0]), "an observation must be no window on later slots"
    rewards = results.episodes["reward"].to_numpy().reshape(2, 5)
    np.testing.assert_allclose(rewards[0], rewards[1], rtol=1e-3)
    np.testing.assert_allclose(evaluate({"x": Recorder(True)}, SHORT, 2).episodes["reward"], rewards[0, :2], rtol=1e-3)


def test_one_step_policies_get_the_channel_part():
    inner = agents.make("rzf", SHORT.one_step())

    class Strict:
        def act(self, observation):
            return inner.act(observation.reshape(observation_size(SHORT)))

    class Declared(Strict):
        one_step = True

    class Remembers(Strict):
        def reset(self):
            pass

    results = evaluate({"a": Strict(), "b": Declared(), "c": agents.make("rzf", SHORT), "d": Remembers()}, SHORT, 2)
    assert results.summary["reward"].tolist() == pytest.approx([results.summary["reward"][2]] * 3, rel=1e-3)
    assert [bool(notes) for notes in results.summary["notes"]] == [True, False, False]
    assert results.failures["d"].startswith("in episode 0, slot 0: ValueError")


def test_a_file_with_a_time_axis_is_played_in_order():
    scenario = Scenario.load("indoor", slots=3)
    draws = polar_env.sample_channels("indoor", 6, 0)
    np.save("slots.npy", draws.reshape(2, 3, *draws.shape[1:]))
    np.save("draws.npy", draws)
    slots = evaluate({"rzf": agents.make("rzf", "indoor")}, scenario, channels="slots.npy").episodes
    flat = evaluate({"rzf": agents.make("rzf", "indoor")}, "indoor", channels="draws.npy").episodes
    for name in ("reward", "feasible", "energy_outage", "harvested_w_1", "feasible_sum_rate"):
        np.testing.assert_allclose(slots[name], flat[name].to_numpy().reshape(2, 3).mean(1), rtol=1e-4)


def test_memory_does_not_grow_with_the_slots(monkeypatch):
    monkeypatch.setattr(rollout, "HISTORY_SLOTS", 8)
    monkeypatch.setattr(
        recorder, "keep_freed_blocks", lambda size_bytes: None
    )  # Its untouched block would be the peak.

    class Silent:
        batched = True

        def act(self, observations):
            return np.zeros((len(observations), action_size(SHORT)))

    peaks = []
    for slots in (8, 128, 640):
        tracemalloc.start()
        evaluate({"silent": Silent()}, SHORT.replace(slots=slots), 8)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 512 * 100


def test_the_command_saves_and_plots_the_first_episode(cli):
    Path("mine.py").write_text(
        "import numpy as np\n"
        "class Counts:\n"
        "    def __init__(self, scenario): self.episode = -1\n"
        "    def reset(self): self.episode, self.slot = self.episode + 1, -1\n"
        "    def act(self, observation):\n"
        "        self.slot += 1\n"
        "        return np.zeros(172) if (self.episode, self.slot) != (1, 4) else None\n"
    )
    status, output, errors = cli(
        "evaluate --scenario office --slots 6 --episodes 3 --out out --agents rzf mine.py:Counts"
    )
    assert status == 1 and "Counts failed in episode 1, slot 4" in errors
    assert "unmet" in output and "dropped" in output and "bound" not in output
    assert Path("out/episode.pdf").read_bytes().startswith(b"%PDF")
    results = Results.load("out")
    history = results.first_episodes["rzf"]
    assert history["reward"].mean() == pytest.approx(results.episodes["reward"][0])
    np.testing.assert_array_equal(figure.episode(results).axes[2].lines[1].get_ydata(), history["battery"][:, 1])


def test_there_is_no_bound_to_price():
    with pytest.raises(InputError, match="no upper bound"):
        evaluate({"rzf": agents.make("rzf", SHORT)}, SHORT, priced_bound=True)


def test_unmet_energy_can_pass_the_whole_demand_under_pilots():
    scenario = Scenario.load("tracking", slots=2, pilot_power_dbm=-18)
    (row,) = evaluate({"random": agents.make("random", scenario)}, scenario, 20).rows
    assert 1 < row["outage_rate_low"] < row["outage_rate"] < row["outage_rate_high"]
