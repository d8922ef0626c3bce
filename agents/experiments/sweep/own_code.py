"""The version of this package and of its libraries, which is part of every job's key."""

import hashlib
from collections.abc import Iterable
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import agents
import polar_env
from polar_env.storage import fingerprint

PACKAGES = tuple(Path(package.__path__[0]).resolve() for package in (polar_env, agents))


@cache
def own_code() -> str:
    """A hash of this package's source and shipped weights."""
    return code_digest(PACKAGES)


@cache
def libraries() -> dict[str, str | None]:
    """The versions of the libraries with which the built-in agents compute."""
    names = ("numpy", "scipy", "numba", "torch", "stable-baselines3", "gymnasium", "cvxpy", "clarabel")
    return {name: next((found.version for found in distributions(name=name)), None) for name in names}


def code_digest(packages: Iterable[Path]) -> str:
    """A hash of the source and weights in some packages, whichever line ends their checkout has."""
    digests = {}
    for package in packages:
        for path in (*package.rglob("*.py"), *package.rglob("*.safetensors")):
            content = path.read_bytes().replace(b"\r\n", b"\n") if path.suffix == ".py" else path.read_bytes()
            digests[path.relative_to(package.parent).as_posix()] = hashlib.sha256(content).hexdigest()
    return fingerprint(digests)
