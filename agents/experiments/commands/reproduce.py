"""`polar-swipt reproduce`."""

from pathlib import Path

from agents.experiments.sweep.run import RunOptions, run_sweeps
from agents.experiments.sweep.settings import Sweep
from polar_env import InputError
from polar_env.errors import choose, extra
from polar_env.storage import RECORD_FILE, write_files, writing_folder

FIGURES = Path(__file__).parents[1] / "figures"
QUICK_RECIPE = {"iterations": 150, "validate_every": 50, "validation_episodes": 64}
QUICK_EPISODES = 64
NEEDS_SCA = ("transmit-power",)


class ReproduceCommand(RunOptions):
    """The flags of `reproduce`."""

    figures: list[str] = []  # noqa: RUF012
    """Which to make; by default all. The paper's are fig1 and fig2a to fig2d. Add -indoor or -paper-rate for the same
    axis with stronger agents. The studies are rate-energy, each-end, insertion-loss, pilot-power, coherence and
    transmit-power, which needs the sca extra."""
    quick: bool = False
    """A rough look with short training, labelled as such."""
    out: Path | None = None
    """The folder for the results; by default results/reproduce, or results/reproduce-quick."""


def quick(sweep: Sweep) -> Sweep:
    """A figure with less training and fewer draws."""
    title = f"QUICK RUN, a rough look only. {sweep.title}"
    episodes = min(QUICK_EPISODES, sweep.episodes // 4) if sweep.episodes else QUICK_EPISODES
    return sweep.replace(recipe=QUICK_RECIPE, episodes=episodes, train_seeds=[], title=title)


def run(options: ReproduceCommand) -> int:
    """Make or redraw the figures, and return the exit status."""
    if options.plugin:
        raise InputError(
            "--plugin has no effect on the built-in figures; copy a figure's sweep.toml, and run sweep on it"
        )
    files = {path.stem: path for path in sorted(FIGURES.glob("*.toml"))}
    out = options.out or Path("results", "reproduce-quick" if options.quick else "reproduce")
    chosen = {out / path.stem: path for path in (choose("figure", name, files) for name in options.figures or files)}
    if options.redraw:
        from agents.experiments.sweep.drawing import redraw

        saved = [folder for folder in chosen if options.figures or (folder / RECORD_FILE).exists()]
        for folder in saved or chosen:
            redraw(folder, {}, options.style)
        return 0
    for folder in [folder for folder, path in chosen.items() if path.stem in NEEDS_SCA]:
        try:
            extra("cvxpy", "sca")
        except InputError as error:
            if options.figures:
                raise
            print(f"Leaving out {chosen.pop(folder).stem}: {error}")
    sweeps = {folder: quick(Sweep.read(path)) if options.quick else Sweep.read(path) for folder, path in chosen.items()}
    with writing_folder(out, "reproduce"):
        for folder, path in chosen.items():
            with writing_folder(folder, "sweep"):
                if not (folder / "sweep.toml").exists():
                    write_files(folder, {"sweep.toml": path.read_bytes()})
        return run_sweeps(sweeps, out, options, optional=QUICK_RECIPE)
