"""The problem: scenarios, channels, the score, the Gymnasium env and a fair evaluation."""

from polar_env.closed_forms.beams import rzf_beams
from polar_env.closed_forms.split import best_splits
from polar_env.data.files import ChannelFile
from polar_env.data.sampler import sample_channels
from polar_env.envs.arguments import ONE_STEP_ID as ENV_ID
from polar_env.envs.arguments import SEQUENTIAL_ID
from polar_env.envs.forms import Compact, CompactVector, PerUser, PerUserVector
from polar_env.envs.registration import register_ids
from polar_env.envs.varying import VaryScenario, VaryScenarioVector
from polar_env.errors import InputError
from polar_env.evaluation import Agent, Results, evaluate
from polar_env.model.channels import register_channel
from polar_env.model.channels.fading import Fading
from polar_env.model.encoding import (
    Design,
    action_from_design,
    channels_from_observation,
    design_from_action,
    observation_from_channels,
)
from polar_env.model.harvesters import register_harvester
from polar_env.model.link import effective_channels
from polar_env.model.objectives import register_objective
from polar_env.model.plugins import load_plugin
from polar_env.model.presets import PRESETS
from polar_env.model.scenario import Scenario
from polar_env.model.score import Score, score, score_design

__all__ = [
    "ENV_ID",
    "PRESETS",
    "SEQUENTIAL_ID",
    "Agent",
    "ChannelFile",
    "Compact",
    "CompactVector",
    "Design",
    "Fading",
    "InputError",
    "PerUser",
    "PerUserVector",
    "Results",
    "Scenario",
    "Score",
    "VaryScenario",
    "VaryScenarioVector",
    "action_from_design",
    "best_splits",
    "channels_from_observation",
    "design_from_action",
    "effective_channels",
    "evaluate",
    "load_plugin",
    "observation_from_channels",
    "register_channel",
    "register_harvester",
    "register_objective",
    "rzf_beams",
    "sample_channels",
    "score",
    "score_design",
]

register_ids()
