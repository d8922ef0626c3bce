"""Running the suite from start to finish."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from agents.experiments.flags import flag_of
from agents.experiments.suite.tasks import TASKS, task_names
from agents.experiments.sweep.run import JOBS, RunOptions
from agents.experiments.sweep.settings import OneOrMore, Sweep
from polar_env import InputError
from polar_env.evaluation.summary import Row
from polar_env.settings import Seed
from polar_env.storage import writing_folder

if TYPE_CHECKING:
    import pandas as pd


class SuiteOptions(RunOptions):
    """The flags of `suite`, and the keywords of `run_suite`."""

    agents: Annotated[list[str], Field(min_length=1)] = ["rzf"]  # noqa: RUF012
    """As in evaluate. {task} in an option stands for the task's name, as in net.py:Net,checkpoint=runs/{task}."""
    tasks: list[str] = Field([], description=f"Some of {', '.join(TASKS)}; by default all.")
    train_seeds: Annotated[list[Seed], OneOrMore] = []  # noqa: RUF012
    """Train each agent that needs weights and has no checkpoint on each task, once for each of these."""
    include: Annotated[list[Path], OneOrMore] = []  # noqa: RUF012
    """Files or folders that your code reads, as in sweep."""
    timeout: float | None = None
    """Fail a job of your own code that has not finished after this many seconds."""
    device: str = "cpu"
    """The workers' torch device."""
    out: Path | None = None
    """The folder for the results; by default one under results/."""
    resume: bool = False
    """Also reuse the saved jobs of your own code, unless its Python files or --include files have changed."""
    recipe: dict[str, Any] = {}  # noqa: RUF012
    """the recipe of the agents that are trained"""

    def sweep(self) -> Sweep:
        """The settings that the sweeps of all the tasks share."""
        names = ("agents", "train_seeds", "include", "timeout", "device", "recipe")
        return Sweep(**{name: getattr(self, name) for name in names})


def run_suite(
    agents: Sequence[str] | Mapping[str, Any],
    tasks: Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> "pd.DataFrame":
    """Score agents on the suite's tasks, print the scores, and return the table of `summary.csv`.

    Args:
        agents: by name, each a class or function that makes an agent from the scenario, or a list of them for several
            training runs; these play in this process. Or a list of agents as the command names them, which play in
            worker processes, so a script needs `if __name__ == "__main__":`.
        tasks: by default all.
        out: a folder to save the results in.
        settings: the command's other flags, such as `train_seeds`, `workers` and `recipe={"iterations": 500}`.

    Example:
        >>> import agents
        >>> table = run_suite({"zf": lambda scenario: agents.make("zf", scenario)}, ["indoor", "tracking"])
        Suite version ...
        >>> table["status"].tolist()
        ['played', 'skipped']
    """
    import pandas as pd

    named, chosen = ([given] if isinstance(given, str) else list(given) for given in (agents, tasks))
    options = SuiteOptions(agents=named, tasks=chosen, out=None if out is None else Path(out), **settings)
    objects = agents if isinstance(agents, Mapping) else None
    for name in settings.keys() - {"style"} if objects else ():
        raise InputError(f"{name} has no effect on agents that play in this process; name them in a list, as text")
    return pd.DataFrame(run_options(options, objects))


def run_options(options: SuiteOptions, objects: Mapping[str, Any] | None = None) -> list[Row]:
    """Play `objects`, or else the agents that the options name. Print and save the results, and return their rows."""
    # Imported here, because pandas and matplotlib would slow `--help`.
    from agents.experiments.suite import report
    from agents.experiments.suite.play import play_named, play_objects
    from agents.experiments.sweep.store import JobStore

    out, tasks, sweep = options.out, task_names(options.tasks), options.sweep()
    if options.plugin:
        raise InputError("--plugin has no effect, since the suite's tasks are frozen")
    for name in (name for name in ("style", "resume", "redraw") if getattr(options, name) and not out):
        raise InputError(f"{flag_of(name)} has no effect without a folder for the results")
    if options.redraw and out:
        for name in options.model_fields_set - {"redraw", "out", "style"}:
            raise InputError(f"--redraw takes only --out and --style, so {flag_of(name)} has no effect")
        report.redraw(out, options.style)
        return []
    with ExitStack() as stack:
        folder = out or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for held in (folder, folder / JOBS):
            stack.enter_context(writing_folder(held, report.KIND))
        if objects is None:
            entries = play_named(sweep, tasks, JobStore(folder / JOBS), options, options.resume)
        else:
            entries = play_objects(objects, tasks)
        print(report.as_text(rows := report.summary_rows(entries)))
        if out:
            settings = sweep.model_dump(mode="json", exclude_defaults=True) | {"agents": options.agents}
            print(f"Saved in {out}: {', '.join(report.save(entries, rows, out, settings, options.style))}")
    return rows
