"""`polar-swipt train`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar

from agents.experiments.options import ChannelOptions, Threads, progress_bar, use_threads
from agents.registry import recipe_classes
from agents.train_by_name import recipe_of, train
from agents.training.trainer import Row
from polar_env.errors import extra
from polar_env.settings import Settings
from polar_env.storage import fingerprint


class Options(ChannelOptions):
    groups: ClassVar[dict[str, tuple[type[Settings], ...]]] = {
        "recipe": recipe_classes(),
        **ChannelOptions.groups,
    }

    agent: str
    """gnn, dnn, unrolled-gnn, ppo, sac or td3."""
    out: Path | None = None
    """The run's folder; by default results/AGENT-SCENARIO. An unfinished run there resumes."""
    overwrite: bool = False
    """Replace an earlier run in --out."""
    checkpoint: str | None = None
    """Weights to begin from: a file, a run's folder or a preset's name."""
    from_scratch: bool = False
    """Train unrolled-gnn afresh, instead of fine-tuning the shipped weights."""
    tensorboard: bool = False
    """Also log the curve to OUT/tensorboard."""
    device: str = "cpu"
    """The torch device."""
    threads: Threads = 1
    """CPU threads."""
    recipe: dict[str, Any] = {}  # noqa: RUF012
    """the recipe (docs/training.md has each agent's defaults)"""


def run(options: Options) -> int:
    use_threads(options.threads)
    scenario, name = options.load_scenario(), options.agent.lower()
    iterations = recipe_of(name, scenario, **options.recipe).iterations
    out = options.out or Path("results", f"{name}-{scenario.preset or fingerprint(scenario.model_dump())[:8]}")
    with ExitStack() as stack:
        bar, writer = stack.enter_context(progress_bar()), None
        task = bar.add_task(name, total=iterations)
        if options.tensorboard:
            writer = stack.enter_context(
                extra("torch.utils.tensorboard", "tensorboard").SummaryWriter(out / "tensorboard")
            )

        def report(row: Row) -> None:
            bar.update(task, completed=row["iteration"])
            print(
                f"iteration {row['iteration']}/{iterations}, {row['seconds']:.0f} s: "
                f"validation reward {row['validation_reward']:.3f}, feasible {row['validation_feasible']:.1%}",
                flush=True,
            )
            if writer:
                for column, value in row.items():
                    writer.add_scalar(column, value, row["iteration"])

        weights = train(
            name,
            scenario,
            out,
            channels=options.open_channels(scenario),
            checkpoint=options.checkpoint,
            from_scratch=options.from_scratch,
            device=options.device,
            overwrite=options.overwrite,
            report=report,
            **options.recipe,
        )
    print(f"Saved the best weights as {weights}. Evaluate them with --agents {name},checkpoint={out}")
    return 0
