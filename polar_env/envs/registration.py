"""The Gymnasium ids: the two envs, and one for each preset and form."""

from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from polar_env.envs.arguments import ONE_STEP_ID, SEQUENTIAL_ID
from polar_env.envs.env import PolarSWIPTEnv
from polar_env.envs.forms import FORMS
from polar_env.envs.sequential import PolarSWIPTSequentialEnv, PolarSWIPTSequentialVectorEnv
from polar_env.envs.vector import PolarSWIPTVectorEnv
from polar_env.errors import choose
from polar_env.model.presets import PRESETS

_SINGLE = {False: PolarSWIPTEnv, True: PolarSWIPTSequentialEnv}
_VECTOR = {False: PolarSWIPTVectorEnv, True: PolarSWIPTSequentialVectorEnv}


def env_id(preset: str, form: str | None = None) -> str:
    """The id of a preset's env, in the full form or another.

    Examples:
        >>> env_id("office-noisy"), env_id("indoor", "per-user")
        ('PolarSWIPT-OfficeNoisy-v0', 'PolarSWIPT-Indoor-PerUser-v0')
    """
    names = [name.title().replace("-", "") for name in (preset, form) if name]
    return "-".join(["PolarSWIPT", *names, "v0"])


def make_form(form: str, sequential: bool, **arguments: Any) -> gym.Env[Any, Any]:
    """The entry point of a form's id."""
    options = _form_options(form, arguments)
    return choose("form", form, FORMS)[0](_SINGLE[sequential](**arguments), **options)


make_form.metadata = PolarSWIPTEnv.metadata  # type: ignore[attr-defined]  # `gym.make` reads the render modes here.


def make_vector_form(form: str, sequential: bool, **arguments: Any) -> VectorEnv[Any, Any, Any]:
    """The vector entry point of a form's id."""
    options = _form_options(form, arguments)
    return choose("form", form, FORMS)[1](_VECTOR[sequential](**arguments), **options)


def _form_options(form: str, arguments: dict[str, Any]) -> dict[str, Any]:
    return {"flat": arguments.pop("flat")} if form == "per-user" and "flat" in arguments else {}


def _register(name: str, single: Any, vector: Any, **arguments: Any) -> None:
    entry_point, vector_entry_point = (f"{each.__module__}:{each.__name__}" for each in (single, vector))
    gym.register(name, entry_point, vector_entry_point=vector_entry_point, kwargs=arguments)


def register_ids() -> None:
    for sequential, name in ((False, ONE_STEP_ID), (True, SEQUENTIAL_ID)):
        _register(name, _SINGLE[sequential], _VECTOR[sequential])
    for preset, fields in PRESETS.items():
        sequential = fields.get("slots", 1) > 1
        _register(env_id(preset), _SINGLE[sequential], _VECTOR[sequential], scenario=preset)
        for form in FORMS if fields.get("sounding") != "one-round" else ():  # A form chooses no pilots.
            arguments = {"scenario": preset, "form": form, "sequential": sequential}
            _register(env_id(preset, form), make_form, make_vector_form, **arguments)
