"""Compile every kernel once, so that the test workers load them instead of each compiling its own."""

from concurrent.futures import ProcessPoolExecutor

import gymnasium as gym

import agents


def play(env_id, agent):
    env = gym.make(env_id)
    observation, _ = env.reset(seed=0)
    env.step(agents.make(agent, "indoor").act(observation) if agent else env.action_space.sample())


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        ids = [f"PolarSWIPT-Indoor-{form}v0" for form in ("", "", "Compact-", "PerUser-")]
        list(pool.map(play, ids, ["multistart", "wmmse", None, None]))
