"""The suite's tasks, and the anchors between which each is scored."""

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agents.experiments.specs import Spec
from agents.rl.adapter import from_policy
from polar_env import Agent, Scenario, evaluate
from polar_env.arrays import Array
from polar_env.envs.forms.table import view_class
from polar_env.errors import choose
from polar_env.evaluation.agent import built

SUITE_VERSION = 1
"""Scores compare only within a version. Raise it when a released task or anchor changes."""
SEED = 0
ANCHORS_FILE = Path(__file__).with_name("anchors.json")


class Task(NamedTuple):
    """The first `episodes` that `evaluate` plays with `SEED`, on a preset with some fields changed."""

    preset: str
    episodes: int
    fields: dict[str, Any] = {}  # noqa: RUF012

    @property
    def scenario(self) -> Scenario:
        return Scenario.load(self.preset, **self.fields)


TASKS = {
    "indoor": Task("indoor", 1000),
    "dense": Task("dense", 1000),
    "indoor-24dbm": Task("indoor", 1000, {"harvest_threshold_dbm": -24}),
    "pilots": Task("pilots", 1000),
    "office": Task("office", 160),
    "crowd": Task("crowd", 48),
    "tracking": Task("tracking", 96),
}


def task_names(chosen: Iterable[str]) -> list[str]:
    """In the suite's order; all of them if none is chosen.

    >>> task_names(["Office", "indoor"])
    ['indoor', 'office']
    """
    names = {choose("task", name, {name: name for name in TASKS}) for name in chosen}
    return [name for name in TASKS if name in names or not names]


class Anchor(NamedTuple):
    """An agent whose score on a task is 0 or 1."""

    agent: str
    """As the command line names it."""
    fields: dict[str, Any]
    """Those in which its scenario differs from the task's."""
    rewards: Array
    """On each of the task's episodes."""


@cache
def anchors() -> dict[str, dict[str, Anchor]]:
    """For each task, the `simple` and the `classical` anchor. `scripts/suite_anchors.py` makes them."""
    return {
        task: {role: Anchor(each["agent"], each["fields"], np.array(each["rewards"])) for role, each in pair.items()}
        for task, pair in json.loads(ANCHORS_FILE.read_bytes()).items()
    }


def agent_of(text: str, scenario: Scenario) -> Agent:
    """The agent that the command line would make of this text, in this process."""
    return built(Spec.parse(text).build(scenario, SEED, "cpu"), scenario)


def rewards_of(text: str, scenario: Scenario, episodes: int) -> Array:
    """What that agent earns on each of the first episodes."""
    results = evaluate({text: agent_of(text, scenario)}, scenario, episodes, SEED)
    return np.asarray(results.outcomes[text].metrics["reward"][0])


def constant_action(scenario: Scenario, form: str, action: str = "0") -> Agent:
    """A policy that always gives a form one action: numbers joined by colons, and repeated to the action's length.

    >>> constant_action(Scenario.load("indoor"), "per-user", "0:0.1:0:0").act(np.ones(516)).shape
    (172,)
    """
    numbers = np.resize(np.array(action.split(":"), float), view_class(form, scenario).spaces(scenario)[1].shape)
    return from_policy(lambda seen: np.tile(numbers, (len(seen), 1)), scenario, form, batched=True)
