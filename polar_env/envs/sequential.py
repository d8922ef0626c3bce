"""The Gymnasium env `PolarSWIPTSequential-v0`, and its native batched twin."""

from typing import Any

from gymnasium.vector import AutoresetMode

from polar_env.envs.arguments import EnvScenario
from polar_env.envs.env import PolarSWIPTEnv, SingleEnv
from polar_env.envs.sequential_episodes import SequentialEpisodes
from polar_env.envs.vector import NativeVectorEnv


class PolarSWIPTSequentialEnv(SingleEnv):
    """An episode of `slots` slots, in which channels fade, users are blocked, and batteries and queues carry over.

    =================  =========  ========================================================
    observation block  size       meaning
    =================  =========  ========================================================
    channels           K(8N + 1)  the observation of `PolarSWIPTEnv`
    batteries          K          over `battery_slots`
    queues             K          with this slot's arrivals, over R_th(buffer_slots + 1/p)
    =================  =========  ========================================================

    The action and the arguments are those of `PolarSWIPTEnv`. The reward is objective - ρ Σ dropped - η Σ outage,
    as `play_slot` defines it, and `info` gains `battery`, `queue`, `outage` and `dropped`. The last slot truncates the
    episode, and nothing terminates it. `reset` takes the options `channels` [slots, K, N, 2, 2] and `arrivals`
    [slots, K].

    Examples:
        >>> env = PolarSWIPTSequentialEnv("office", slots=2)
        >>> env.reset(seed=0)[1]["battery"]
        array([10., 10., 10., 10.])
        >>> [env.step(env.action_space.sample())[2:4] for _ in range(2)]
        [(False, False), (False, True)]
    """

    episodes_class = SequentialEpisodes
    metadata = PolarSWIPTEnv.metadata | {"render_fps": 8}

    def __init__(self, scenario: EnvScenario = "office", *arguments: Any, **keywords: Any) -> None:
        super().__init__(scenario, *arguments, **keywords)


class PolarSWIPTSequentialVectorEnv(NativeVectorEnv):
    """`num_envs` sequential episodes at once, with the arguments of `PolarSWIPTVectorEnv`.

    By default the step after an episode's last slot begins the next one (`AutoresetMode.NEXT_STEP`), as Gymnasium's
    vector wrappers expect. The reset options `channels` and `arrivals` have a leading axis of `num_envs`.

    Examples:
        >>> envs = PolarSWIPTSequentialVectorEnv(8, "office")
        >>> envs.reset(seed=0)[0].shape, envs.step(envs.action_space.sample())[4]["battery"].shape
        ((8, 524), (8, 4))
    """

    episodes_class = SequentialEpisodes
    metadata = PolarSWIPTSequentialEnv.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(self, num_envs: int = 1, scenario: EnvScenario = "office", *arguments: Any, **keywords: Any) -> None:
        super().__init__(num_envs, scenario, *arguments, **keywords)
