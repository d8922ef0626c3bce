"""Reading Stable-Baselines3's saved models and normalizers without running the pickles in them.

A pickle is read into inert records, apart from NumPy's arrays. The policy is then built afresh from classes that
Stable-Baselines3, torch or this package define, and given its tensors.
"""

import base64
import io
import json
import os
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, Dict, Space

from polar_env import InputError
from polar_env.envs.forms.view import GraphLayout
from polar_env.errors import describe

LAST_OBSERVATIONS = ("_last_obs", "_last_original_obs")
"""Where a model keeps the last observations of its training: as it saw them, and as the env gave them."""
_ARRAY_PARTS = {"_reconstruct", "scalar", "_frombuffer", "ndarray", "dtype"}
_ARRAY_MODULES = {
    "numpy",
    *(f"numpy.{core}.{part}" for core in ("core", "_core") for part in ("multiarray", "numeric")),
}
_PLAIN_CLASSES = {"collections:OrderedDict": OrderedDict, f"{GraphLayout.__module__}:GraphLayout": GraphLayout}
_POLICY_MODULES = {f"stable_baselines3.{part}.policies" for part in ("common", "sac", "td3")} | {"agents.rl.graph"}
_PART_MODULES = {"torch.nn.modules.activation", "stable_baselines3.common.torch_layers"}


class _Record:
    """Stands in for whatever a pickle names, and keeps its attributes. Calling it runs nothing."""

    path: ClassVar[str]

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self.state: Any = None

    def __call__(self, *arguments: Any) -> "_Record":
        return self

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        """Entries are not needed."""


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module in _ARRAY_MODULES and name in _ARRAY_PARTS:
            return super().find_class(module.replace(".core.", "._core."), name)
        path = f"{module}:{name}"
        return _PLAIN_CLASSES.get(path) or type("Record", (_Record,), {"path": path})


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    if not path.is_file():
        raise InputError(f"there is no saved {kind} at {path}")
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # A damaged pickle or archive can raise nearly anything.
        raise InputError(f"{path} is damaged or is not a saved {kind} ({describe(error)[:160]})") from None


def _entry(data: dict[str, Any], name: str) -> Any:
    value = data.get(name)
    if isinstance(value, dict) and ":serialized:" in value:
        return _InertUnpickler(io.BytesIO(base64.b64decode(value[":serialized:"]))).load()
    return value


def _space(record: _Record) -> Space[Any]:
    if record.path.endswith(":Dict"):
        return Dict({name: _space(block) for name, block in record.state["spaces"].items()}, sort_keys=False)
    return Box(record.state["low"], record.state["high"], dtype=record.state["dtype"])


def _known(name: str, value: Any, modules: set[str], path: Path) -> Any:
    """`value`, with the class itself in place of the record of a class of these modules."""
    is_class = isinstance(value, type) and issubclass(value, _Record)
    if is_class and value.path.split(":")[0] in modules and value.path.split(":")[1].isidentifier():
        found = resolve_name(value.path)
        if isinstance(found, type) and found.__module__ in modules:
            return found
    if is_class or isinstance(value, _Record):
        raise InputError(
            f"{path} needs code of its own for {name}, and reading a file runs none; "
            "if you trust it, load it with its algorithm's load() and pass the model"
        )
    return value


def read_policy(path: str | os.PathLike[str]) -> Any:
    """The policy in the zip file that a model's `save` wrote, with the model's `LAST_OBSERVATIONS` as attributes.

    As in `save`, the suffix may be left out.
    """
    import torch

    file = Path(path) if Path(path).is_file() or Path(path).suffix == ".zip" else Path(f"{os.fspath(path)}.zip")
    with _reading(file, "Stable-Baselines3 model"), zipfile.ZipFile(file) as archive:
        data = json.loads(archive.read("data"))
        policy_class = _known("its policy", _entry(data, "policy_class"), _POLICY_MODULES, file)
        keywords = {
            name: _known(name, value, _PART_MODULES, file)
            for name, value in _entry(data, "policy_kwargs").items()
            if not name.startswith("optimizer_")
        }
        spaces = (_space(_entry(data, name)) for name in ("observation_space", "action_space"))
        with torch.random.fork_rng(devices=[]):
            policy = policy_class(*spaces, lambda _: 0.0, **({"use_sde": True} if data["use_sde"] else {}) | keywords)
        policy.load_state_dict(torch.load(io.BytesIO(archive.read("policy.pth")), "cpu", weights_only=True))
        vars(policy).update({name: _entry(data, name) for name in LAST_OBSERVATIONS})
    return policy


class SavedNormalizer:
    """The statistics of a saved `VecNormalize`."""

    def __init__(self, state: dict[str, Any]) -> None:
        self.observation_space = _space(state["observation_space"])
        self._limit, self._epsilon = float(state["clip_obs"]), float(state["epsilon"])
        moments = state["obs_rms"] if state["norm_obs"] else {}
        moments = moments if isinstance(moments, dict) else {None: moments}
        self._moments = {name: (each.state["mean"], each.state["var"]) for name, each in moments.items()}

    def normalize_obs(self, observations: Any, name: str | None = None) -> Any:
        """What `VecNormalize.normalize_obs` gives."""
        if isinstance(observations, dict):
            return {name: self.normalize_obs(block, name) for name, block in observations.items()}
        if name not in self._moments:
            return observations
        mean, variance = self._moments[name]
        scaled = (observations - mean) / np.sqrt(variance + self._epsilon)
        return scaled.clip(-self._limit, self._limit).astype(np.float32)


def read_normalizer(path: str | os.PathLike[str]) -> SavedNormalizer:
    """The normalizer in the file that `VecNormalize.save` wrote."""
    with _reading(Path(path), "VecNormalize"), Path(path).open("rb") as file:
        return SavedNormalizer(_InertUnpickler(file).load().state)
