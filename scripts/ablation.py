"""What the network in `unrolled-gnn` is worth: the same search under tuned constants, given the same time."""

import time

from agents.experiments.options import use_threads
from agents.optimiser.constant_rule import ConstantRule
from agents.optimiser.iteration import Problem
from agents.optimiser.search import Best, search
from agents.unrolled.agent import UnrolledGnn, UnrolledOptions
from polar_env import Scenario, observation_from_channels, sample_channels, score

EPISODES = 256
CASES = [("indoor", None, None), ("indoor", 4, 10), ("dense", 1, 12), ("dense", None, None)]


class Constants(UnrolledGnn):
    def find(self, problem: Problem) -> Best:
        return search(problem, ConstantRule(), self.stages, self.seed)


def measure(kind: type[UnrolledGnn], preset: str, starts: int | None, layers: int | None) -> tuple[float, float]:
    """The mean reward, and the processor seconds a decision in a batch."""
    scenario = Scenario.load(preset)
    channels = sample_channels(scenario, EPISODES, 0, "evaluation")
    agent = kind(scenario, UnrolledOptions(starts=starts, layers=layers))
    agent.polishing_steps = 1  # The polish uses neither rule, and would blur the times.
    observations, began = observation_from_channels(channels), time.process_time()
    actions = agent.act(observations)
    seconds = (time.process_time() - began) / EPISODES
    return score(scenario, channels, actions).reward.mean(), seconds


def best_constants(preset: str, budget_s: float) -> tuple[float, float, int, int]:
    """Over several numbers of starts, each with the layers that fill the budget: the best reward and its setting."""
    results = []
    for starts in (1, 2, 4, 8, 16, 32):
        layers = 10
        for _ in range(3):
            layers = max(1, round(layers * budget_s / measure(Constants, preset, starts, layers)[1]))
        reward, seconds = measure(Constants, preset, starts, layers)
        if seconds < 1.15 * budget_s:
            results.append((reward, seconds, starts, layers))
    return max(results)


if __name__ == "__main__":
    use_threads(1)
    for preset, starts, layers in CASES:
        reward, seconds = measure(UnrolledGnn, preset, starts, layers)
        theirs, their_seconds, *setting = best_constants(preset, seconds)
        print(
            f"{preset}, starts={starts}, layers={layers}: network {reward:.2f} in {seconds * 1e3:.2f} ms; "
            f"constants {theirs:.2f} in {their_seconds * 1e3:.2f} ms with starts, layers = {setting}",
            flush=True,
        )
