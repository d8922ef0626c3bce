"""`polar-swipt train`."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from agents.experiments.options import ChannelOptions, Threads, announced, progress_bar, use_threads
from agents.experiments.specs import Spec, spec_word
from agents.registry import AGENTS, AgentLike, name_of, recipe_classes
from agents.train_by_name import recipe_of, train
from agents.training.checkpoint import checkpoint_under
from agents.training.hints import scenario_words
from agents.training.trainer import Row
from polar_env import InputError, Scenario
from polar_env.data.shell import shell_word
from polar_env.errors import describe, extra
from polar_env.settings import Settings
from polar_env.storage import fingerprint, writing_folder

_ALWAYS_IN_NAME = (
    "num_users antennas_x antennas_z max_power_dbm rate_threshold harvest_threshold_dbm noise_dbm decoder_noise_dbm "
    "inverse_xpd rician_db carrier_ghz path_loss_exponent x_range_m y_range_m z_range_m csi_uncertainty "
    "min_distance_m harvest_efficiency rate_penalty harvest_penalty channel polarization estimation_nmse_db "
    "phase_bits harvester harvester_saturation_dbm harvester_midpoint_dbm harvester_steepness_per_w rate_weight "
    "objective amplifier_efficiency circuit_power_dbm receiver bs_polarization user_polarization user_gain_db slots "
    "fading_correlation blockage_db blocked_share blocked_slots battery_slots buffer_slots arrival_probability "
)
"""The fields that count in a folder's name even at their defaults. Never add one: that would rename every folder."""


class TrainCommand(ChannelOptions):
    """The flags of `polar-swipt train`."""

    groups: ClassVar[dict[str, tuple[type[Settings], ...]]] = {"recipe": recipe_classes(), **ChannelOptions.groups}

    agent: str = Field(
        description=f"{', '.join(name for name, entry in AGENTS.items() if entry.learner)}, or your own torch network "
        "as file.py:Net, whose options follow commas."
    )
    out: Path | None = None
    """The run's folder; by default results/AGENT-SCENARIO. An unfinished run there resumes."""
    overwrite: bool = False
    """Replace an earlier run in --out."""
    checkpoint: str | None = None
    """Weights to begin from: a file, a run's folder or a preset's name."""
    from_scratch: bool = False
    """Train afresh an agent that would fine-tune its shipped weights, such as unrolled-gnn."""
    tensorboard: bool = False
    """Also log the curve to OUT/tensorboard."""
    device: str = "cpu"
    """The torch device."""
    threads: Threads = 1
    """CPU threads."""
    recipe: dict[str, Any] = {}  # noqa: RUF012
    """the recipe (docs/training.md has each agent's defaults)"""


def run(options: TrainCommand) -> int:
    """Train, and return the exit status."""
    use_threads(options.threads)
    scenario, spec = options.load_scenario(), Spec.parse(options.agent)
    agent = _agent_of(spec)
    name, iterations = name_of(agent), recipe_of(agent, scenario, **options.recipe).iterations
    out = options.out or Path("results", f"{name}-{short_name(scenario)}")
    with writing_folder(out, "train"), progress_bar() as bar, ExitStack() as stack:
        task = bar.add_task(name, total=iterations)
        log = _tensorboard(out / "tensorboard", stack) if options.tensorboard else lambda row: None

        def report(row: Row) -> None:
            bar.update(task, completed=row["iteration"])
            print(
                f"iteration {row['iteration']}/{iterations}, {row['seconds']:.0f} s: "
                f"validation reward {row['validation_reward']:.3f}, feasible {row['validation_feasible']:.1%}",
                flush=True,
            )
            log(row)

        weights = train(
            agent,
            scenario,
            out,
            channels=announced(options.open_channels(scenario)),
            checkpoint=options.checkpoint,
            from_scratch=options.from_scratch,
            device=options.device,
            overwrite=options.overwrite,
            report=report,
            network_options=spec.options,
            **options.recipe,
        )
    command = " ".join(["polar-swipt", "evaluate", *map(shell_word, scenario_words(scenario))])
    trained = spec_word(spec.target, checkpoint=checkpoint_under(out, Path()))
    advice = " They were trained on a file, so evaluate them on another by adding --channels." * bool(options.channels)
    print(f"Saved the best weights as {weights}.{advice}\nEvaluate them with: {command} --agents {trained}")
    return 0


def short_name(scenario: Scenario) -> str:
    """A preset's name, or else a hash that new fields leave as it is while they are at their defaults."""
    counted = {*_ALWAYS_IN_NAME.split(), *scenario.differences(Scenario())}
    return scenario.preset or fingerprint(scenario.model_dump(include=counted))[:8]


def _agent_of(spec: Spec) -> AgentLike:
    """A built-in agent's name, or the class of the user's network."""
    ours = {*TrainCommand.model_fields, *TrainCommand.group_fields("recipe"), *TrainCommand.group_fields("fields")}
    for key, value in spec.options.items():
        if key in ours:
            raise InputError(f"{key} is a flag of train: write --{key.replace('_', '-')} {shell_word(value)}")
    if not spec.is_policy:
        return spec.target
    try:
        return spec.load_target()
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{spec.source} failed as it was imported: {describe(error)}") from error


def _tensorboard(folder: Path, stack: ExitStack) -> Callable[[Row], None]:
    """What logs a row. It opens its file at the first one, so that a refused run leaves nothing."""
    writer_class = extra("torch.utils.tensorboard", "tensorboard").SummaryWriter
    writer = cache(lambda: stack.enter_context(writer_class(folder)))

    def log(row: Row) -> None:
        for column, value in row.items():
            writer().add_scalar(column, value, row["iteration"])

    return log
