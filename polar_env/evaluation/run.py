"""`evaluate`: every agent on the same episodes."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from polar_env.data.files import ChannelFile
from polar_env.errors import InputError, choose, unknown
from polar_env.evaluation.agent import Agent
from polar_env.evaluation.agent_handle import AgentHandle
from polar_env.evaluation.agent_runs import AgentRuns
from polar_env.evaluation.episodes import EvaluationEpisodes, episode_count
from polar_env.evaluation.recorder import Recorder
from polar_env.evaluation.results import Results
from polar_env.evaluation.watch import naming_stalls
from polar_env.model.scenario import Scenario, ScenarioLike

AgentLike: TypeAlias = Agent | Callable[[Scenario], Agent] | AgentHandle | str | os.PathLike[str]


def evaluate(
    agents: Mapping[str, AgentLike | Sequence[AgentLike] | Mapping[Any, AgentLike]],
    scenario: ScenarioLike = "paper",
    episodes: int | None = None,
    seed: int = 0,
    *,
    channels: ChannelFile | str | os.PathLike[str] | None = None,
    reference: str | None = None,
    priced_bound: bool | None = None,
    allow_trained_draws: bool = False,
    keep_designs: str | None = None,
    chunk_size: int = 256,
    progress: Callable[[int], Any] = lambda done: None,
) -> Results:
    """Score every agent on the same episodes of the evaluation stream.

    An agent that fails is dropped and listed in `Results.failures`; the others carry on.

    Args:
        agents: by name, each an agent, a class or function that makes one from the scenario, or the path of a file
            of designs. A list or a dict of these is several training runs of one agent, pooled into one row.
        scenario: a preset's name, a `Scenario` or a TOML file.
        episodes: how many; by default 1,000 draws, 100 sequential episodes, or all that a file holds.
        seed: which episodes.
        channels: a file of draws, in place of the scenario's model.
        reference: the name of the agent to which the others' gaps are also measured.
        priced_bound: whether to compute the tighter and slower upper bound; by default, when there is a reference.
        allow_trained_draws: evaluate a checkpoint even on draws that it was trained on, and mark its row.
        keep_designs: "npz" or "mat", to keep what each agent chose for `Results.save` to write in that format.
        chunk_size: the most episodes in one batch.
        progress: called with the number of episodes done.

    Example:
        >>> import agents
        >>> results = evaluate({name: agents.make(name, "indoor") for name in ("mrt", "rzf")}, "indoor", episodes=20)
        >>> results.summary.sort_values("reward")["agent"].tolist()
        ['mrt', 'rzf']
    """
    scenario = Scenario.load(scenario)
    agent_runs = AgentRuns(agents, scenario)
    if reference is not None and reference not in agents:
        raise InputError(unknown("reference", reference, map(str, agents)))
    if priced_bound and scenario.sequential:
        raise InputError("a sequential scenario has no upper bound, so the priced bound would have no effect")
    if not isinstance(chunk_size, int) or chunk_size < 1:
        raise InputError(f"chunk_size must be a whole number, 1 or more; got {chunk_size!r}")
    priced_bound = reference is not None and not scenario.sequential if priced_bound is None else priced_bound
    designs_format = choose("format of designs", keep_designs, {"npz": "npz", "mat": "mat"}) if keep_designs else None
    if isinstance(channels, str | os.PathLike):
        channels = ChannelFile(channels, scenario)
    files = agent_runs.design_files()
    if episodes is None and channels is None and files:
        episodes = max(file.count for file in files.values())
    played = EvaluationEpisodes(scenario, episode_count(episodes, channels, scenario), seed, channels, chunk_size)
    recorder = Recorder(agent_runs, played, designs_format)
    with naming_stalls({run.label: run.handle for run in agent_runs}):
        agent_runs.start(scenario)
        agent_runs.check(played, allow_trained_draws)
        recorder.play(priced_bound, progress)
    return Results(
        scenario,
        seed,
        recorder.outcomes(),
        **recorder.limits._asdict(),
        failures=agent_runs.failures,
        reference=reference,
        channels=None if channels is None else channels.record(),
        priced_bound=priced_bound,
        first_episodes=recorder.first_episodes(),
        designs=recorder.designs(),
        designs_format=designs_format,
        design_files={label: str(file.path.resolve()) for label, file in files.items()},
    )
