"""The versions that a record of results names."""

import platform
from importlib.metadata import version


def versions() -> dict[str, str]:
    """Those of Python and of the packages that compute results.

    >>> "numpy" in versions()
    True
    """
    packages = ("polar-swipt", "numpy", "numba", "torch", "gymnasium", "stable-baselines3")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}
