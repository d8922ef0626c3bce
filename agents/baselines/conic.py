"""Calling CVXPY's Clarabel, as `sca` and `sdr` do."""

import warnings
from typing import Any

import numpy as np

from polar_env.errors import extra


def solved(problem: Any, **tolerances: float) -> bool:
    """Solve a problem at its parameters' present values, and say whether every variable got a finite one."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # An inaccurate answer is judged by its true reward.
            problem.solve(
                solver="CLARABEL", warm_start=False, direct_solve_method="qdldl", enforce_dpp=True, **tolerances
            )
    except extra("cvxpy", "sca").SolverError:
        return False
    return all(variable.value is not None and np.isfinite(variable.value).all() for variable in problem.variables())
