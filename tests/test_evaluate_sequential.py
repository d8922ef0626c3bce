"""Evaluation on scenarios with slots."""

import tracemalloc
from collections import deque
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import agents
import polar_env
from polar_env import InputError, Results, Scenario, evaluate
from polar_env.data.rollout import Rollout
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


def first_in_first_out(arrivals, rates, room):
    """One user's parcels of data, as (amount, delay): those delivered, those dropped, and those left at the end."""
    queue, delivered, dropped = deque(), [], []
    for slot, (arrived, rate) in enumerate(zip(arrivals, rates, strict=True)):
        queue.append([arrived, slot])
        excess = sum(amount for amount, _ in queue) - rate - room
        for end, most, taken in ((0, rate, delivered), (-1, excess, dropped)):
            while queue and most > 0:
                amount = min(most, queue[end][0])
                taken.append((amount, slot - queue[end][1]))
                queue[end][0], most = queue[end][0] - amount, most - amount
                if not queue[end][0]:
                    del queue[end]
    return delivered, dropped, [(amount, len(rates) - slot) for amount, slot in queue]


@pytest.mark.parametrize("name", ["rzf", "random"])
def test_delivered_data_and_its_delay_are_those_of_first_in_first_out_queues(name):
    scenario = SHORT.replace(slots=30, buffer_slots=3, rate_threshold=(0, 7, 20))
    found = evaluate({name: agents.make(name, scenario)}, scenario, 4).episodes
    episodes = EvaluationEpisodes(scenario, 4, 0)
    steps = list(Rollout(episodes.traces(next(episodes.groups()))).play(agents.make(name, scenario).act))
    arrivals, rates = np.array([(step.slot.arrivals, step.outcome.rates) for step in steps]).transpose(1, 2, 3, 0)
    for row, arrived, sent in zip(found.itertuples(), arrivals, rates, strict=True):
        users = map(first_in_first_out, arrived, sent, 3 * scenario.rate_thresholds)
        delivered, dropped, left = (np.array([*chain(*parcels)]) for parcels in zip(*users, strict=True))
        amounts, delays = np.concatenate([delivered, left]).T
        assert row.delivered_data == pytest.approx(delivered[:, 0].sum() / 30, rel=1e-5)
        assert row.delay_slots == pytest.approx(np.average(delays, weights=amounts), rel=1e-5)
        assert row.drop_rate == pytest.approx(dropped[:, 0].sum() / arrived.sum(), rel=1e-5)
        assert min(row.delay_slots, row.drop_rate, left[:, 0].sum()) > 0


@pytest.mark.parametrize(
    ("changes", "delay"), [({}, (6 + 5) / 2), ({"buffer_slots": 0}, 0), ({"rate_threshold": 0, "buffer_slots": 0}, 0)]
)
def test_the_delay_of_an_agent_that_sends_nothing(changes, delay):
    """The first two slots' data fills the queue, and waits to the end."""
    scenario = Scenario.load("office", **{"slots": 6, "buffer_slots": 2} | changes)
    silent = SimpleNamespace(act=lambda observation: np.zeros(172))
    (row,) = evaluate({"silent": silent}, scenario, 2).rows
    assert (row["delivered_data"], row["delay_slots"]) == (0, delay)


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
    assert all(word in output for word in ("unmet", "dropped", "delivered", "delay")) and "bound" not in output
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
