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
        ids = ["PolarSWIPT-Indoor-v0", "PolarSWIPT-Indoor-v0", "PolarSWIPT-Indoor-Compact-v0"]
        list(pool.map(play, ids, ["multistart", "wmmse", None]))
