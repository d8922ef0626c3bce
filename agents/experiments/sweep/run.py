"""Running sweeps from start to finish."""

import sys
from collections.abc import Container, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from agents.experiments.flags import CommandOptions
from agents.experiments.options import StylePath
from agents.experiments.sweep.settings import Sweep
from polar_env.storage import writing_folder

JOBS = "jobs"


class RunOptions(CommandOptions):
    """The flags that `sweep`, `suite` and `reproduce` share."""

    workers: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Local worker processes, of one thread each; by default one a core."""
    scheduler: str | None = None
    """The address of a running Dask scheduler, in place of local workers."""
    redraw: bool = False
    """Only draw the plots again, from the tables saved in --out."""
    style: StylePath = None
    """A matplotlib style file for the plots."""

    @model_validator(mode="after")
    def _workers_have_an_effect(self) -> Self:
        if self.workers and self.scheduler:
            raise ValueError("--workers has no effect with --scheduler, whose own workers do the jobs")
        if self.redraw and (self.workers or self.scheduler):
            raise ValueError("--workers and --scheduler have no effect with --redraw, which runs no jobs")
        return self


def run_sweeps(
    sweeps: Mapping[Path, Sweep], root: Path, options: RunOptions, optional: Container[str] = (), resume: bool = False
) -> int:
    """Run each sweep into its folder, sharing the jobs kept under `root`. Return the exit status.

    Settings named in `optional` are let pass where they have no effect. With `resume`, jobs of a user's code are
    reused too.
    """
    # Imported here, because Dask and pandas would slow `--help`.
    from agents.experiments.sweep.dispatch import run_jobs
    from agents.experiments.sweep.plan import make_plan
    from agents.experiments.sweep.report import save_report
    from agents.experiments.sweep.store import JobStore

    with ExitStack() as stack:
        for folder in sweeps:
            stack.enter_context(writing_folder(folder, "sweep"))
        stack.enter_context(writing_folder(root / JOBS, "sweep"))
        plans = {out: make_plan(sweep, optional) for out, sweep in sweeps.items()}
        for reading in dict.fromkeys(reading for plan in plans.values() for reading in plan.channel_files):
            print(f"Read {reading}", file=sys.stderr)
        store = JobStore(root / JOBS)
        failures = run_jobs(list(plans.values()), store, options.scheduler, options.workers, resume)
        for out, plan in plans.items():
            save_report(
                plan, store, out, [reason for key, reason in failures.items() if key in plan.jobs], options.style
            )
    if failures:
        print(f"error: {len(failures)} of the jobs failed, and the tables lack their rows", file=sys.stderr)
    return bool(failures)
