"""Measuring time and memory."""

import itertools
import statistics
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

import gymnasium as gym
import psutil

SLOW_S = 1.0


class Timing(NamedTuple):
    seconds: float
    cartpole_seconds: float
    peak_bytes: int


def median_seconds(call: Callable[[], object], budget_s: float) -> float:
    """The median time of a call. The first is a warm-up, unless it is too slow to repeat."""
    times: list[float] = []
    while not times or (times[0] < SLOW_S and (len(times) < 4 or sum(times[1:]) < budget_s)):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:] or times)


class Clock:
    """Times CartPole beside every feature, so that a ratio holds even if the machine's speed drifts."""

    STEPS = 200

    def __init__(self, budget_s: float) -> None:
        self.budget_s, self.cartpole, self.actions = (
            budget_s,
            gym.make("CartPole-v1"),
            itertools.cycle([0, 1]),
        )
        self.cartpole.reset(seed=0)

    def _play(self) -> None:
        for action in itertools.islice(self.actions, self.STEPS):
            _, _, terminated, truncated, _ = self.cartpole.step(action)
            if terminated or truncated:
                self.cartpole.reset()

    def measure(self, call: Callable[[], object]) -> Timing:
        """The peak is the whole process's resident memory, sampled while the call runs."""
        process, done, sizes = psutil.Process(), threading.Event(), [0]

        def watch() -> None:
            while not done.wait(0.01):
                sizes[0] = max(sizes[0], process.memory_info().rss)

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            seconds = median_seconds(call, self.budget_s)
        finally:
            done.set()
        cartpole = median_seconds(self._play, 0.02) / self.STEPS
        return Timing(seconds, cartpole, max(sizes[0], process.memory_info().rss))
