"""What is timed. Each group yields its cases."""

import gc
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

import agents
from agents.experiments.benchmark.complexity import ALONE, BATCHED, parameters_used
from agents.experiments.specs import Spec
from agents.registry import learner_of, recipe_class_of
from agents.train_by_name import recipe_of
from agents.training.checkpoint import load, shipped
from polar_env import ChannelFile, InputError, Scenario, budgets, evaluate, score
from polar_env.arrays import Observations
from polar_env.data.export import write_channels
from polar_env.data.sampler import ChannelSampler, draws_within, generator
from polar_env.envs.forms import FORMS
from polar_env.envs.registration import env_id
from polar_env.evaluation.agent import built, is_one_step
from polar_env.model.encoding import observation_size

BATCH_BUDGET_S = 0.8
STEPS_A_CALL = 256


class Case(NamedTuple):
    name: str
    items: int
    """Those that one call handles."""
    call: Callable[[], object]
    parameters: int | None = None


class Workload(NamedTuple):
    scenario: Scenario
    device: str
    folder: Path
    agents: list[Spec]
    threads: int

    def batch(self, most: int) -> int:
        return draws_within(self.scenario, budgets.WORKING, most)

    def sampler(self) -> ChannelSampler:
        return ChannelSampler(self.scenario, generator(0, "validation"))


def _stepping(env: gym.Env[Any, Any]) -> Callable[[], object]:
    """One step, with the reset that it may call for."""
    env.reset(seed=0)
    action = env.action_space.sample()
    return lambda: any(env.step(action)[2:4]) and env.reset()


def _env_id(scenario: Scenario, form: str | None = None) -> str:
    return env_id("office" if scenario.sequential else "paper", form)


def envs(workload: Workload) -> Iterator[Case]:
    scenario, count = workload.scenario, workload.batch(256)
    for form in (None, *FORMS):
        suffix, single = f", {form}" if form else "", _stepping(gym.make(_env_id(scenario, form), scenario=scenario))
        vector = gym.make_vec(_env_id(scenario, form), count, scenario=scenario)
        vector.reset(seed=0)
        several = partial(vector.step, vector.action_space.sample())
        single(), several()  # These may compile.
        steps = workload.batch(STEPS_A_CALL)  # Draws are made in blocks, so one step alone says little.
        yield Case(f"single env{suffix}", steps, partial(_repeat, single, steps))
        yield Case(f"vector env{suffix}", count, several)


def _repeat(call: Callable[[], object], times: int) -> None:
    for _ in range(times):
        call()


def adapters(workload: Workload) -> Iterator[Case]:
    """Collecting rollouts: a policy's forward pass, a step, and Stable-Baselines3's bookkeeping."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.logger import Logger

    from agents.rl.vec_env import PolarVecEnv

    count, steps = workload.batch(256), 4
    singles = make_vec_env(lambda: gym.make(_env_id(workload.scenario), scenario=workload.scenario), count)
    for name, env in (("PolarVecEnv", PolarVecEnv(count, workload.scenario)), ("DummyVecEnv", singles)):
        # A learner that stops after collecting, since only that part depends on the env.
        model = PPO("MlpPolicy", env, n_steps=steps, batch_size=count * steps, device=workload.device)
        vars(model)["train"] = lambda: None
        collect = partial(model.learn, count * steps, reset_num_timesteps=False)
        model.set_logger(Logger(None, []))
        collect()
        yield Case(f"rollouts, {name}", count * steps, collect)


def _small_recipe(name: str, workload: Workload) -> dict[str, int]:
    size = 2 if workload.scenario.sequential else max(2, workload.batch(32))
    small = {"batch_size": size, "episodes_per_iteration": size, "tries": 1}
    return {field: value for field, value in small.items() if field in recipe_class_of(name).model_fields}


def _agent(spec: Spec, workload: Workload, threads: int) -> Any:
    """Where no weights are given or shipped, those of one training step take the same time."""
    name, scenario = spec.target, workload.scenario
    if _has_weights(spec) and "checkpoint" not in spec.options and not shipped(name, scenario):
        recipe: dict[str, Any] = _small_recipe(name, workload) | {"iterations": 1, "validation_episodes": 1}
        checkpoint = agents.train(name, scenario, workload.folder / name, overwrite=True, **recipe)
        spec = spec._replace(options=spec.options | {"checkpoint": str(checkpoint)})
    return built(spec.build(scenario, 0, workload.device, threads), scenario)


def _has_weights(spec: Spec) -> bool:
    """Of a built-in agent."""
    return not spec.is_policy and agents.AGENTS[spec.target].learner is not None


def _parameters(spec: Spec, agent: Any, workload: Workload, observations: Observations) -> int | None:
    """Two of the built-in networks act without torch. Nothing is known of a user's policy that does."""
    count = parameters_used(partial(_act_on_each, agent, observations[:1]))
    if count is None and _has_weights(spec):
        return sum(
            array.size
            for array in load(spec.target, workload.scenario, spec.options.get("checkpoint")).tensors.values()
        )
    return count if spec.is_policy else count or 0


def _observations(workload: Workload, count: int) -> Observations:
    """On a sequential scenario, those of the first slot."""
    return gym.make_vec(_env_id(workload.scenario), count, scenario=workload.scenario).reset(seed=0)[0]


def _act_on_each(agent: Any, inputs: Iterable[Observations]) -> None:
    for observation in inputs:
        if hasattr(agent, "reset"):
            agent.reset()
        agent.act(observation)


def _affordable(agent: Any, observations: Observations, budget_s: float) -> int:
    """How many decisions fit the budget. The first may compile, so the second is timed."""
    _act_on_each(agent, observations[:1])
    began = time.perf_counter()
    _act_on_each(agent, observations[:1])
    return max(1, min(len(observations), int(budget_s / (time.perf_counter() - began))))


def decisions(workload: Workload) -> Iterator[Case]:
    whole = _observations(workload, workload.batch(1024))
    for spec in workload.agents:
        try:
            gc.collect()  # Stable-Baselines3's models hold their buffers in cycles.
            agent = _agent(spec, workload, workload.threads)
        except InputError as refusal:
            if spec.is_policy or spec.options:
                raise
            print(f"skipped: {refusal}", file=sys.stderr)
            continue
        observations = whole[:, : observation_size(workload.scenario)] if is_one_step(agent) else whole
        count = _affordable(agent, observations, BATCH_BUDGET_S)
        alone, parameters = observations[: -(-count // 4)], _parameters(spec, agent, workload, observations)
        yield Case(spec.label + ALONE, len(alone), partial(_act_on_each, agent, alone), parameters)
        if count > 1 and getattr(agent, "batched", False):
            yield Case(spec.label + BATCHED, count, partial(_act_on_each, agent, [observations[:count]]), parameters)


def threading(workload: Workload) -> Iterator[Case]:
    """One batch of `multistart`, on one thread and on two."""
    observations, count = _observations(workload, workload.batch(1024)), None
    for threads in (1, 2):
        agent = _agent(Spec.parse("multistart"), workload, threads)
        count = count or max(2, _affordable(agent, observations, BATCH_BUDGET_S))
        batch = observations[:count]
        yield Case(f"multistart, threads={threads}", len(batch), partial(agent.act, batch))


def training(workload: Workload) -> Iterator[Case]:
    """One iteration: a gradient step, or a short round of RL."""
    for name in dict.fromkeys(spec.target for spec in workload.agents if _has_weights(spec)):
        gc.collect()
        try:
            recipe = recipe_of(name, workload.scenario, **_small_recipe(name, workload))
            learner = learner_of(name)(workload.scenario, recipe, workload.device, None, None)
        except InputError as refusal:
            print(f"skipped: {refusal}", file=sys.stderr)
            continue
        learner.advance(1)
        yield Case(f"{name}, a training step of {recipe.batch_size}", 1, partial(learner.advance, 2))


def evaluation(workload: Workload) -> Iterator[Case]:
    scenario = workload.scenario
    count = max(3, draws_within(scenario, 2 * budgets.CHUNK, 10_000) // scenario.slots)
    agent = agents.make("rzf", scenario)

    def bare() -> None:
        for draws in workload.sampler().chunks(count):
            score(scenario, draws.channels, agent.act(draws.observations))

    yield Case("evaluate rzf", count * scenario.slots, lambda: evaluate({"rzf": agent}, scenario, count).summary)
    if not scenario.sequential:
        yield Case("sample, act and score alone", count, bare)


def files(workload: Workload) -> Iterator[Case]:
    channels = workload.sampler().draw(workload.batch(4096)).channels
    for kind in ("npy", "npz", "mat"):
        path = workload.folder / f"channels.{kind}"
        write_channels(path, channels.shape, [channels], "benchmark", overwrite=True)
        yield Case(
            f"open and check a .{kind}",
            len(channels),
            partial(ChannelFile, path, workload.scenario.one_step(), axes="draws,K,N,i,j"),
        )


def rendering(workload: Workload) -> Iterator[Case]:
    env = gym.make(_env_id(workload.scenario), scenario=workload.scenario, render_mode="rgb_array")
    env.reset(seed=0)
    env.step(env.action_space.sample())
    env.render()
    yield Case("render a frame", 1, env.render)


def start_up(workload: Workload) -> Iterator[Case]:
    programs = {
        "import polar_env": "import polar_env",
        "a first decision, compiled earlier": "import agents; agents.make('unrolled-gnn').act([0.0] * 516)",
        "polar-swipt --help": "from agents.experiments.cli import main; main(['--help'])",
    }
    for name, code in programs.items():
        yield Case(name, 1, partial(subprocess.run, [sys.executable, "-c", code], check=True, capture_output=True))


GROUPS: dict[str, Callable[[Workload], Iterator[Case]]] = {
    "start-up": start_up,
    "envs": envs,
    "evaluate": evaluation,
    "files": files,
    "render": rendering,
    "adapters": adapters,
    "agents": decisions,
    "threads": threading,
    "training": training,
}
