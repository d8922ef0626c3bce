"""The solvers, each behind `act(observation)`."""

from agents.registry import AGENTS, make
from agents.rl.adapter import from_policy
from agents.rl.sb3 import from_sb3
from agents.train_by_name import train

__all__ = ["AGENTS", "from_policy", "from_sb3", "make", "train"]
