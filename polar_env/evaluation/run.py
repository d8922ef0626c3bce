"""Running agents over shared draws, a chunk at a time."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from polar_env.arrays import Array
from polar_env.closed_forms.bounds import bounds
from polar_env.data.files import ChannelFile
from polar_env.data.sampler import ChannelSampler, generator
from polar_env.errors import InputError, describe, unknown
from polar_env.evaluation.agent import Agent, AgentFailure, decide
from polar_env.evaluation.results import METRICS, Outcome, Results
from polar_env.model.encoding import action_size
from polar_env.model.scenario import Scenario, ScenarioLike
from polar_env.model.score import score

DEFAULT_EPISODES = 1000
MAX_EPISODES = 10**8


def episode_count(episodes: int | None, channels: ChannelFile | None) -> int:
    """What `episodes` means: by default 1,000 draws of a model, or every draw of a file."""
    most = MAX_EPISODES if channels is None else len(channels)
    if episodes is None:
        return DEFAULT_EPISODES if channels is None else most
    if not isinstance(episodes, int | np.integer) or not 1 <= episodes <= most:
        reason = "" if channels is None else f" (the draws in {channels.path})"
        raise InputError(f"episodes must be a whole number from 1 to {most}{reason}, got {episodes!r}")
    return int(episodes)


def evaluate(
    agents: Mapping[str, Agent | Callable[[Scenario], Agent]],
    scenario: ScenarioLike = "paper",
    episodes: int | None = None,
    seed: int = 0,
    *,
    channels: ChannelFile | str | os.PathLike[str] | None = None,
    reference: str | None = None,
    chunk_size: int = 256,
    progress: Callable[[int], Any] = lambda done: None,
) -> Results:
    """Score every agent on the same draws of the evaluation stream.

    Args:
        agents: by name, each an agent, or a class or function that makes one from the scenario.
        scenario: a preset's name, a `Scenario` or a TOML file.
        episodes: how many draws; by default 1,000, or all of those in `channels`.
        seed: which draws.
        channels: a file of draws, in place of the scenario's model.
        reference: the name of the agent to which the others' gaps are also measured.
        chunk_size: the most draws in one batch.
        progress: called with the number of episodes done.

    An agent that fails is dropped and listed in `Results.failures`; the others carry on.
    """
    scenario = Scenario.load(scenario)
    if not isinstance(agents, Mapping) or not agents:
        raise InputError("agents must map one or more names to agents, as in {'mine': policy}")
    if reference is not None and reference not in agents:
        raise InputError(unknown("reference", reference, agents))
    if isinstance(channels, str | os.PathLike):
        channels = ChannelFile(channels, scenario)
    episodes = episode_count(episodes, channels)
    sampler = ChannelSampler(scenario, generator(seed, "evaluation"), channels)
    running, failures = _build(agents, scenario)
    outcomes = {name: Outcome.empty(episodes) for name in running}
    upper_bound, proven_infeasible = np.empty(episodes), np.empty(episodes, bool)

    # At least two chunks, so that a batched agent's time has an interval.
    size, start = min(chunk_size, -(-episodes // 2)), 0
    for draws in sampler.chunks(episodes, size):
        rows = slice(start, start + len(draws.channels))
        upper_bound[rows], proven_infeasible[rows] = bounds(scenario, draws.channels)
        for name in list(outcomes):
            try:
                _play(running[name], scenario, draws.channels, draws.observations, outcomes[name], rows)
            except AgentFailure as failure:
                failures[name] = str(failure)
                del outcomes[name]
        start = rows.stop
        progress(start)
    source = None if channels is None else {"file": str(channels.path), "sha256": channels.fingerprint()}
    return Results(scenario, seed, outcomes, upper_bound, proven_infeasible, failures, reference, source)


def _build(agents: Mapping[str, Any], scenario: Scenario) -> tuple[dict[str, Agent], dict[str, str]]:
    running, failures = {}, {}
    for name, agent in agents.items():
        try:
            if isinstance(agent, type) or (callable(agent) and not hasattr(agent, "act")):
                agent = agent(scenario)
            if not callable(getattr(agent, "act", None)):
                raise InputError(f"an agent needs a method act(observation), and {type(agent).__name__} has none")
            running[name] = agent
        except (Exception, SystemExit) as error:
            failures[name] = f"before episode 0: {describe(error)}"
    return running, failures


def _play(
    agent: Agent, scenario: Scenario, channels: Array, observations: Array, outcome: Outcome, rows: slice
) -> None:
    failures_before = getattr(agent, "solver_failures", 0)
    actions, calls = decide(agent, observations, action_size(scenario), rows.start)
    outcome.solver_failures += getattr(agent, "solver_failures", 0) - failures_before
    scores = score(scenario, channels, actions)
    for metric in METRICS:
        outcome.metrics[metric][0, rows] = getattr(scores, metric)
    decisions, seconds = np.array(calls).T
    outcome.timing += [len(calls), decisions.sum(), seconds.sum(), (seconds**2 / decisions).sum()]
