"""Make the anchors that ship with the suite: `python scripts/suite_anchors.py [--only simple|classical] [TASK…]`.

The simple policies are tuned and chosen on training episodes. Only the chosen one then plays the suite's.
"""

import argparse
import json
from itertools import product
from typing import Any

import numpy as np
from scipy.optimize import minimize

from agents.experiments.suite.tasks import ANCHORS_FILE, SEED, TASKS, agent_of, rewards_of, task_names
from polar_env import Scenario, score
from polar_env.data.rollout import Rollout
from polar_env.data.sampler import ChannelSampler, generator
from polar_env.data.traces import Traces, episode_seeds

CLASSICAL = {
    "indoor": "multistart",
    "dense": "multistart,effort=4",
    "indoor-24dbm": "multistart,effort=4",
    "pilots": "multistart,effort=4",
    "office": "drift-plus-penalty,rounds=16",
    "crowd": "drift-plus-penalty,rounds=16",
    "tracking": "kalman,rounds=16",
}
"""The best agents without weights, on training episodes."""
SIMPLE_FIELDS: dict[str, dict[str, Any]] = {"tracking": {"polarization": "circular"}}
"""Simple policies cannot choose pilots, and fixed antennas need no choice."""
FORMS = ("per-user", "compact")
TRAINING_DRAWS, TRAINING_USER_EPISODES = 512, 128


def training_reward(text: str, scenario: Scenario) -> float:
    """An agent's mean reward on some training episodes, which are the same in each call."""
    agent, rng = agent_of(text, scenario), generator(SEED, "training")
    if scenario.sequential:
        traces = Traces(scenario, episode_seeds(rng, TRAINING_USER_EPISODES // scenario.num_users))
        return float(np.mean([step.outcome.reward for step in Rollout(traces).play(agent.act)]))
    draws = ChannelSampler(scenario, rng).draw(TRAINING_DRAWS)
    return float(score(scenario, draws.channels, agent.act(draws.observations)).reward.mean())


def constant(form: str, numbers: Any = (0,)) -> str:
    """A form's constant action, as the command line names it."""
    action = ":".join(f"{number:z.3f}" for number in numbers)
    return f"agents.experiments.suite.tasks:constant_action,form={form},action={action}"


def best_constant(form: str, scenario: Scenario) -> str:
    """The same numbers for every user; but the one-step compact form sorts its users, so there each has its own."""
    size = 4 if form == "per-user" else 2 if scenario.sequential else 2 * scenario.num_users
    found = minimize(
        lambda numbers: -training_reward(constant(form, numbers), scenario),
        np.zeros(size),
        method="COBYQA",
        bounds=[(-1, 1)] * size,
        options={
            "initial_tr_radius": 0.5,
            "final_tr_radius": 0.01,
            "maxfev": (10 if scenario.sequential else 25) * size,
        },
    )
    return constant(form, found.x)


def best_simple(scenario: Scenario) -> str:
    """Among the closed forms, with each of their options, and the forms' best constant actions."""
    estimators = [f",estimator={name}" for name in ("white", "lmmse", "sparse")] if scenario.observes_estimate else [""]
    closed_forms = map("".join, product(("mrt", "zf", "rzf"), ("", ",powers=inversion"), estimators))
    candidates = [*closed_forms, *(best_constant(form, scenario) for form in FORMS)]
    rewards = {text: training_reward(text, scenario) for text in candidates}
    print(*(f"  {reward:8.2f} in training: {text}" for text, reward in rewards.items()), sep="\n")
    return max(candidates, key=rewards.__getitem__)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*")
    parser.add_argument("--only", choices=["simple", "classical"])
    options = parser.parse_args()
    stored = json.loads(ANCHORS_FILE.read_bytes())
    for name, role in product(task_names(options.tasks), [options.only] if options.only else ["simple", "classical"]):
        fields = SIMPLE_FIELDS.get(name, {}) if role == "simple" else {}
        scenario = TASKS[name].scenario.replace(**fields)
        agent = best_simple(scenario) if role == "simple" else CLASSICAL[name]
        rewards = rewards_of(agent, scenario, TASKS[name].episodes)
        print(f"{name}, {role}: {rewards.mean():.2f} by {agent}", flush=True)
        stored.setdefault(name, {})[role] = {"agent": agent, "fields": fields, "rewards": rewards.round(4).tolist()}
        text = json.dumps(stored, separators=(",", ":")).replace("]},", "]},\n").replace("]}},", "]}},\n")
        ANCHORS_FILE.write_text(text + "\n")


if __name__ == "__main__":
    main()
