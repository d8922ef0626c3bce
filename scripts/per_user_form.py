"""Put the shipped `ppo` beside what the per-user form gives with no learning, and with its action optimised."""

import argparse
from collections.abc import Callable

import numpy as np

import agents
from polar_env import (
    Agent,
    Scenario,
    channels_from_observation,
    evaluate,
    observation_from_channels,
    sample_channels,
    score,
)
from polar_env.arrays import Array
from polar_env.envs.forms.per_user import PerUserView

POPULATION, KEPT = 16, 4
TRAINING_DRAWS = 128


def evolved(rewards_of: Callable[[Array], Array], problems: int, size: int, generations: int) -> Array:
    """The best actions [problems, size] of an evolution strategy; `rewards_of` takes [problems, POPULATION, size]."""
    rng, rows = np.random.default_rng(0), np.arange(problems)[:, None]
    centre = best = np.zeros((problems, 1, size))
    for deviation in np.geomspace(0.2, 0.01, generations):
        offsets = deviation * rng.normal(size=(problems, POPULATION - 1, size))
        tried = np.concatenate([best, (centre + offsets).clip(-1, 1)], axis=1)
        leaders = tried[rows, np.argsort(-rewards_of(tried))[:, :KEPT]]
        centre, best = leaders.mean(1, keepdims=True), leaders[:, :1]
    return best[:, 0]


def best_constant(scenario: Scenario) -> Array:
    """The four numbers, the same for every user and draw, that earn most on training draws."""
    channels = sample_channels(scenario, TRAINING_DRAWS, seed=0)
    view = PerUserView(scenario, observation_from_channels(channels))

    def mean_reward(numbers: Array) -> float:
        actions = np.tile(numbers, (TRAINING_DRAWS, scenario.num_users))
        return float(score(scenario, channels, view.expand(actions)).reward.mean())

    return evolved(lambda tried: np.array([[mean_reward(numbers) for numbers in tried[0]]]), 1, 4, 20)[0]


class Optimised:
    """Optimises the per-user action on each draw."""

    batched = True

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario

    def act(self, observations: Array) -> Array:
        view, draws = PerUserView(self.scenario, observations), np.arange(len(observations)).repeat(POPULATION)
        repeated, channels = view.take(draws), channels_from_observation(self.scenario, observations)[draws]

        def rewards_of(tried: Array) -> Array:
            actions = repeated.expand(tried.reshape(len(draws), -1))
            return score(self.scenario, channels, actions).reward.reshape(-1, POPULATION)

        return view.expand(evolved(rewards_of, len(observations), 4 * self.scenario.num_users, 50))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario")
    parser.add_argument("--optimised", action="store_true", help="also optimise the action on each draw")
    options = parser.parse_args()
    scenario = Scenario.load(options.scenario)

    def constant(numbers: Array) -> Agent:
        users = scenario.num_users
        return agents.from_policy(lambda seen: np.tile(numbers, (len(seen), users)), scenario, "per-user", batched=True)

    compared = {name: agents.make(name, scenario) for name in ("rzf", "multistart", "ppo")}
    compared |= {"zero action": constant(np.zeros(4)), "best constant action": constant(best_constant(scenario))}
    compared |= {"optimised on each draw": Optimised(scenario)} if options.optimised else {}
    table = evaluate(compared, scenario, episodes=1_000).summary.set_index("agent")[["reward", "feasible"]]
    distances = table["reward"] - table["reward"]["rzf"]
    print(table.assign(share_of_distance=distances / distances["multistart"]).round(3))


if __name__ == "__main__":
    main()
