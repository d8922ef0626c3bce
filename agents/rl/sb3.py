"""A Stable-Baselines3 model as an agent."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Space

from agents.rl.adapter import FormAgent
from agents.rl.sb3_files import LAST_OBSERVATIONS, read_normalizer, read_policy
from polar_env import Agent, InputError, Scenario
from polar_env.arrays import Array
from polar_env.envs.forms.table import ONE_STEP_VIEWS, view_class
from polar_env.envs.varying import Ranges
from polar_env.model.scenario import ScenarioLike


class Predictor:
    """A model's or a policy's deterministic action, on observations normalised as in its training."""

    def __init__(self, model: Any, normalize: Callable[[Any], Any] | None = None) -> None:
        self.model, self.normalize = model, normalize or (lambda observations: observations)

    def __call__(self, observations: Any) -> Array:
        return self.model.predict(self.normalize(observations), deterministic=True)[0]


class RecurrentPredictor(Predictor):
    """The same for a model whose `predict` carries a state from slot to slot."""

    state: Any = None

    def reset(self) -> None:
        self.state = None

    def __call__(self, observations: Any) -> Array:
        actions, self.state = self.model.predict(self.normalize(observations), self.state, deterministic=True)
        return actions


def _shapes(space: Space[Any], appended: int = 0) -> Any:
    if isinstance(space, Dict):
        return {name: block.shape for name, block in space.items()} | ({"scenario": (appended,)} if appended else {})
    return (space.shape[0] + appended, *space.shape[1:]) if space.shape else ()


def _form_of(model: Any, scenario: Scenario, appended: int) -> tuple[str, bool]:
    """The form whose spaces the model has, and whether they are its flat ones."""
    expected: dict[tuple[str, bool], tuple[Space[Any], Box]] = {}
    for form in ONE_STEP_VIEWS:
        try:
            view = view_class(form, scenario)
        except InputError:  # A model of another form can still play a scenario that this one refuses.
            continue
        expected[form, True] = view.spaces(scenario)
        if view.layout:
            expected[form, False] = view.layout.structured_spaces(scenario.num_users)
    shapes = {key: (_shapes(observed, appended), actions.shape) for key, (observed, actions) in expected.items()}
    found = _shapes(model.observation_space), model.action_space.shape
    for key in shapes:
        if shapes[key] == found:
            if model.action_space != Box(-1, 1, found[1], model.action_space.dtype):
                raise InputError("the model's actions are not in [-1, 1]; undo its wrapper in a policy for from_policy")
            return key
    choices = ", ".join(f"{pair} in the {form} form" for (form, flat), pair in shapes.items() if flat)
    raise InputError(f"the model's observation and action have shapes {found}; this scenario has {choices}")


def _is_raw(observations: Any, scenario: Scenario, form: str, users: int) -> bool:
    """Whether observations [n, size] obey a rule that the env's own do, and that normalising them breaks.

    In the full form each user's channel has unit power. In the others, the users' first features are the logarithms
    of their gains over the geometric mean, which add up to 0.
    """
    if observations is None:
        return False
    if form == "full":
        channels = observations[:, : 8 * users * scenario.num_antennas].reshape(len(observations), users, -1)
        return bool(np.isclose((channels**2).mean(-1), 0.5, rtol=1e-4).mean() > 0.5)
    if not isinstance(observations, dict) and (layout := view_class(form, scenario).layout):
        observations = layout.structured(observations, users)
    gains = observations["users"][..., 0] if isinstance(observations, dict) else observations[:, :users]
    return bool(np.median(abs(gains.sum(1))) < 1e-5 * users and gains.any())


def from_sb3(
    model: Any, scenario: ScenarioLike = "paper", normalizer: Any = None, *, ranges: Ranges | None = None
) -> Agent:
    """Make an agent, for `evaluate`, of a Stable-Baselines3 model of any form; its spaces tell which.

    Args:
        model: a model, a policy, or the path of the zip file that `model.save` wrote. Reading a file runs no code.
        normalizer: the `VecNormalize` that it was trained under, or the path that its `save` wrote. By default it is
            the model's own, and a model that may have lost one is refused. False says that it needs none.
        ranges: those of the `VaryScenario` that it was trained under.

    Example:
        >>> from stable_baselines3 import PPO
        >>> from agents.rl.vec_env import PolarVecEnv
        >>> model = PPO("MlpPolicy", PolarVecEnv(4, "indoor", form="compact"), n_steps=16)
        >>> from_sb3(model, "indoor").act([1.0] * 516).shape
        (172,)
    """
    scenario = Scenario.load(scenario)
    if isinstance(model, str | os.PathLike):
        model = read_policy(model)
    if not hasattr(model, "predict"):
        raise InputError(f"from_sb3 takes a model, a policy or a path, got {type(model).__name__}; see from_policy")
    if normalizer is None and hasattr(model, "get_vec_normalize_env"):
        normalizer = model.get_vec_normalize_env()
    if isinstance(normalizer, str | os.PathLike):
        normalizer = read_normalizer(normalizer)
    if normalizer and _shapes(normalizer.observation_space) != _shapes(model.observation_space):
        raise InputError("the normalizer's observations have another shape than the model's; it is from another run")
    policy, last = getattr(model, "policy", model), [getattr(model, name, None) for name in LAST_OBSERVATIONS]
    users = getattr(policy, "users", scenario.num_users)
    if hasattr(policy, "for_users"):
        model = policy.for_users(scenario.num_users) if policy.users != scenario.num_users and not normalizer else model
    form, flat = _form_of(model, scenario, len(ranges or ()))
    seen, original = last
    # PPO and A2C keep an original observation only under a VecNormalize, but SAC and TD3 always keep one.
    if normalizer is None and original is not None and not _is_raw(seen, scenario, form, users):
        raise InputError(
            "the model seems to have been trained under VecNormalize; pass that, or the file that it saved, as "
            "normalizer=. If its observations were not normalised, pass normalizer=False"
        )
    is_recurrent = hasattr(policy, "lstm_actor")
    predictor = (RecurrentPredictor if is_recurrent else Predictor)(
        model, normalizer.normalize_obs if normalizer else None
    )
    return FormAgent(scenario, predictor, form, flat=flat, ranges=ranges)
