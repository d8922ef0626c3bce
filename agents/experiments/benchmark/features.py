"""What is timed. Each group yields a case's name, the items that one call handles, and the call."""

import gc
import itertools
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

import agents
from agents.registry import learner_of
from agents.train_by_name import recipe_of
from agents.training.checkpoint import shipped
from polar_env import ENV_ID, ChannelFile, Compact, CompactVector, InputError, Scenario, evaluate, score
from polar_env.data.export import write_channels
from polar_env.data.sampler import ChannelSampler, draws_within, generator

Case = tuple[str, int, Callable[[], object]]
BATCH_BYTES = 2**23
BATCH_BUDGET_S = 4.0


class Setting(NamedTuple):
    scenario: Scenario
    device: str
    folder: Path

    def batch(self, most: int) -> int:
        return draws_within(self.scenario, BATCH_BYTES, most)

    def sampler(self) -> ChannelSampler:
        return ChannelSampler(self.scenario, generator(0, "validation"))


def _episode(env: gym.Env[Any, Any]) -> Callable[[], object]:
    env.reset(seed=0)
    action = env.action_space.sample()
    return lambda: (env.reset(), env.step(action))


def envs(setting: Setting) -> Iterator[Case]:
    count = setting.batch(256)
    yield "single env", 1, _episode(gym.make(ENV_ID, scenario=setting.scenario))
    yield "single env, compact", 1, _episode(Compact(gym.make(ENV_ID, scenario=setting.scenario)))
    native = gym.make_vec(ENV_ID, count, scenario=setting.scenario)
    for name, env in (("vector env", native), ("vector env, compact", CompactVector(native))):
        env.reset(seed=0)
        yield name, count, partial(env.step, env.action_space.sample())


def adapters(setting: Setting) -> Iterator[Case]:
    """Collecting rollouts: a policy's forward pass, a step, and Stable-Baselines3's bookkeeping."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    from agents.rl.vec_env import PolarVecEnv

    count, steps = setting.batch(256), 4
    singles = make_vec_env(lambda: gym.make(ENV_ID, scenario=setting.scenario), count)
    for name, env in (("PolarVecEnv", PolarVecEnv(count, setting.scenario)), ("DummyVecEnv", singles)):
        model = PPO("MlpPolicy", env, n_steps=steps, batch_size=count * steps, device=setting.device)
        _, callback = model._setup_learn(1)
        yield (
            f"rollouts, {name}",
            count * steps,
            partial(model.collect_rollouts, env, callback, model.rollout_buffer, steps),
        )


def _small_recipe(name: str, setting: Setting) -> dict[str, int]:
    small = {"batch_size": max(2, setting.batch(32))}
    return small | {"episodes_per_iteration": small["batch_size"]} if name in ("ppo", "sac", "td3") else small


def _agent(name: str, setting: Setting) -> Any:
    """Where no weights are shipped, those of one training step take the same time."""
    checkpoint = None
    if agents.AGENTS[name].learner and not shipped(name, setting.scenario):
        recipe: dict[str, Any] = _small_recipe(name, setting) | {"iterations": 1, "validation_episodes": 1}
        checkpoint = agents.train(name, setting.scenario, setting.folder / name, overwrite=True, **recipe)
    return agents.make(name, setting.scenario, checkpoint=checkpoint, device=setting.device)


def decisions(setting: Setting) -> Iterator[Case]:
    observations = setting.sampler().draw(setting.batch(1024)).observations
    for name in agents.AGENTS:
        try:
            gc.collect()  # Stable-Baselines3's models hold their buffers in cycles.
            agent = _agent(name, setting)
        except InputError as refusal:
            print(f"skipped: {refusal}", file=sys.stderr)
            continue
        began, turns = time.perf_counter(), itertools.cycle(observations)
        agent.act(observations[0])
        count = min(len(observations), int(BATCH_BUDGET_S / (time.perf_counter() - began)))
        yield f"{name}, alone", 1, lambda agent=agent, turns=turns: agent.act(next(turns))  # type: ignore[misc]
        if count > 1:
            yield f"{name}, in a batch", count, partial(agent.act, observations[:count])


def training(setting: Setting) -> Iterator[Case]:
    """One iteration: a gradient step, or a short round of RL."""
    for name in (name for name, entry in agents.AGENTS.items() if entry.learner):
        gc.collect()
        recipe = recipe_of(name, **_small_recipe(name, setting))
        try:
            learner = learner_of(name)(setting.scenario, recipe, setting.device, None, None)
        except InputError as refusal:
            print(f"skipped: {refusal}", file=sys.stderr)
            continue
        yield f"{name}, a training step of {recipe.batch_size}", 1, partial(learner.advance, 1)


def evaluation(setting: Setting) -> Iterator[Case]:
    scenario, count = setting.scenario, draws_within(setting.scenario, 2**25, 10_000)
    agent = agents.make("rzf", scenario)

    def bare() -> None:
        for draws in setting.sampler().chunks(count):
            score(scenario, draws.channels, agent.act(draws.observations))

    yield "evaluate rzf", count, lambda: evaluate({"rzf": agent}, scenario, count).summary
    yield "sample, act and score alone", count, bare


def files(setting: Setting) -> Iterator[Case]:
    channels = setting.sampler().draw(setting.batch(4096)).channels
    for kind in ("npy", "npz", "mat"):
        path = setting.folder / f"channels.{kind}"
        write_channels(path, channels.shape, [channels], "benchmark", overwrite=True)
        yield (
            f"open and check a .{kind}",
            len(channels),
            partial(ChannelFile, path, setting.scenario, axes="draws,K,N,i,j"),
        )


def rendering(setting: Setting) -> Iterator[Case]:
    env = gym.make(ENV_ID, scenario=setting.scenario, render_mode="rgb_array")
    _episode(env)()
    yield "render a frame", 1, env.render


def start_up(setting: Setting) -> Iterator[Case]:
    programs = {
        "import polar_env": "import polar_env",
        "polar-swipt --help": "from agents.experiments.cli import main; main(['--help'])",
    }
    for name, code in programs.items():
        yield name, 1, partial(subprocess.run, [sys.executable, "-c", code], check=True, capture_output=True)


GROUPS: dict[str, Callable[[Setting], Iterator[Case]]] = {
    "start-up": start_up,
    "envs": envs,
    "evaluate": evaluation,
    "files": files,
    "render": rendering,
    "adapters": adapters,
    "agents": decisions,
    "training": training,
}
