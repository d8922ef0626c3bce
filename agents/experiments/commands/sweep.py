"""`polar-swipt sweep`."""

from pathlib import Path
from typing import ClassVar

from agents.experiments.sweep.run import RunOptions, run_sweeps
from agents.experiments.sweep.settings import Sweep, SweepOptions, parse_vary
from agents.rl.recipes import RlRecipe
from agents.training.recipes import Recipe
from polar_env.settings import Settings
from polar_env.storage import fingerprint


class Options(RunOptions, SweepOptions):
    groups: ClassVar[dict[str, tuple[type[Settings], ...]]] = {
        "recipe": (Recipe, RlRecipe),
        **SweepOptions.groups,
    }
    positional = "file"

    file: Path | None = None
    """A sweep as a TOML file. Flags override it."""
    vary: list[str] = []  # noqa: RUF012
    """FIELD=VALUE,VALUE,… for any scenario field. The first is the x axis, and several give a grid."""
    out: Path | None = None
    """The folder for the results; by default one under results/. The same command resumes."""


def run(options: Options) -> int:
    sweep = Sweep.read(options.file) if options.file else Sweep()
    given = {name: getattr(options, name) for name in options.model_fields_set & set(Sweep.model_fields)}
    merged = {"fields": options.fields, "recipe": options.recipe, "vary": parse_vary(options.vary)}
    sweep = sweep.replace(**given | {name: getattr(sweep, name) | more for name, more in merged.items()})
    out = options.out or Path("results", f"sweep-{fingerprint(sweep.model_dump(mode='json'))[:8]}")
    return run_sweeps({out: sweep}, out / "jobs", options)
