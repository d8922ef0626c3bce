"""`polar-swipt sweep`."""

from pathlib import Path
from typing import Any, ClassVar

from agents.experiments.flags import flag_of
from agents.experiments.sweep.run import RunOptions, run_sweeps
from agents.experiments.sweep.settings import PLOT_SETTINGS, Sweep, SweepOptions, parse_vary
from agents.registry import recipe_classes
from polar_env import InputError
from polar_env.settings import Settings
from polar_env.storage import fingerprint


class SweepCommand(RunOptions, SweepOptions):
    """The flags of `sweep`."""

    groups: ClassVar[dict[str, tuple[type[Settings], ...]]] = {"recipe": recipe_classes(), **SweepOptions.groups}
    positional = "file"

    file: Path | None = None
    """A sweep as a TOML file. Flags override it."""
    vary: list[str] = []  # noqa: RUF012
    """FIELD=VALUE,VALUE,… for a scenario's field or an agent's option. The first is the x axis; more give a grid."""
    out: Path | None = None
    """The folder for the results; by default one under results/."""
    resume: bool = False
    """Also reuse the saved jobs of your own code, unless its Python files or --include files have changed."""


def run(options: SweepCommand) -> int:
    """Run or redraw a sweep, and return the exit status."""
    from_file = Sweep.read(options.file) if options.file else Sweep()
    given = {name: getattr(options, name) for name in options.model_fields_set & set(Sweep.model_fields)}
    vary = parse_vary(options.vary)
    kept = {name: value for name, value in from_file.fields.items() if name not in vary}
    merged = {
        "fields": kept | options.fields,
        "recipe": from_file.recipe | options.recipe,
        "vary": from_file.vary | vary,
    }
    sweep = from_file.replace(**given | merged)
    settings = sweep.model_dump(mode="json", exclude={*PLOT_SETTINGS, "timeout"})
    named = {name: value for name, value in settings.items() if value or name != "together"}
    out = options.out or Path("results", f"sweep-{fingerprint(named)[:8]}")
    if options.redraw:
        from agents.experiments.sweep.drawing import redraw

        if options.resume:
            raise InputError("--resume has no effect with --redraw, which runs no jobs")
        wanted = sweep.differences(Sweep()).keys() | given.keys()
        _refuse_other_settings(out, {name: settings[name] for name in wanted - {*PLOT_SETTINGS, "plugin", "timeout"}})
        redraw(out, {name: getattr(sweep, name) for name in wanted & set(PLOT_SETTINGS)}, options.style)
        return 0
    # Other agents may have no use for how the file trains its own.
    optional = {*Sweep.model_fields, *from_file.recipe} - {*given, *options.recipe} if "agents" in given else set()
    return run_sweeps({out: sweep}, out, options, optional, options.resume)


def _refuse_other_settings(out: Path, settings: dict[str, Any]) -> None:
    """A redraw may repeat the sweep's own command, but cannot change what was computed."""
    from agents.experiments.sweep.saved_tables import saved_settings

    saved = saved_settings(out)
    for name, value in settings.items():
        if saved.get(name) != value:
            what = flag_of(next(iter(value), name) if name in SweepCommand.groups else name)
            raise InputError(
                f"{what} has no effect with --redraw, since {out} was computed with {name}={saved.get(name)}"
            )
