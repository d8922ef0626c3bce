"""Forms: smaller observations and actions for the same envs, judged by the same score."""

from polar_env.envs.forms.wrappers import Compact, CompactVector, PerUser, PerUserVector

FORMS = {"compact": (Compact, CompactVector), "per-user": (PerUser, PerUserVector)}
"""Each form's wrappers, for a single env and for a native vector env."""

__all__ = ["FORMS", "Compact", "CompactVector", "PerUser", "PerUserVector"]
