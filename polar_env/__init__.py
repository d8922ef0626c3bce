"""The problem: scenarios, channels, the score, the Gymnasium env and a fair evaluation."""

import gymnasium

from polar_env.data.files import ChannelFile
from polar_env.data.sampler import sample_channels
from polar_env.envs.wrappers import Compact, CompactVector
from polar_env.errors import InputError
from polar_env.evaluation import Agent, Results, evaluate
from polar_env.model.channels import register_channel
from polar_env.model.encoding import (
    Design,
    action_from_design,
    channels_from_observation,
    design_from_action,
    observation_from_channels,
)
from polar_env.model.harvesters import register_harvester
from polar_env.model.objectives import register_objective
from polar_env.model.plugins import load_plugin
from polar_env.model.presets import PRESETS
from polar_env.model.scenario import Scenario
from polar_env.model.score import Score, score, score_design

__all__ = [
    "ENV_ID",
    "PRESETS",
    "Agent",
    "ChannelFile",
    "Compact",
    "CompactVector",
    "Design",
    "InputError",
    "Results",
    "Scenario",
    "Score",
    "action_from_design",
    "channels_from_observation",
    "design_from_action",
    "evaluate",
    "load_plugin",
    "observation_from_channels",
    "register_channel",
    "register_harvester",
    "register_objective",
    "sample_channels",
    "score",
    "score_design",
]

ENV_ID = "PolarSWIPT-v0"

gymnasium.register(
    ENV_ID,
    entry_point="polar_env.envs.env:PolarSWIPTEnv",
    vector_entry_point="polar_env.envs.vector:PolarSWIPTVectorEnv",
)
