"""`polar-swipt evaluate`."""

import atexit
import gc
import sys
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from agents.experiments.options import ChannelOptions, StylePath, Threads, announced, progress_bar, use_threads
from agents.experiments.policy_process import PolicyProcess
from agents.experiments.specs import Spec, parse_specs, spec_word
from agents.registry import AGENTS
from agents.training.checkpoint import serves_every_scenario
from polar_env import InputError, Results, Scenario, evaluate
from polar_env.evaluation.episodes import episode_count
from polar_env.evaluation.folder import holding, require_room
from polar_env.settings import Lowercase, Seed
from polar_env.storage import refuse_existing


class EvaluateCommand(ChannelOptions):
    agents: list[str] = ["random", "mrt", "zf", "rzf", "unrolled-gnn"]  # noqa: RUF012
    """Names, file.py:name, module:name, or a .npz or .mat file of designs. Options follow commas, as in
    gnn,checkpoint=DIR,label=mine. Training runs of one agent that share a label are pooled into one row."""
    episodes: int | None = None
    """How many; by default 1000 draws, 100 sequential episodes, or all that a file holds."""
    seed: Seed = 0
    """Which episodes."""
    reference: str | None = None
    """An agent, usually multistart, to which every gap is also measured."""
    priced_bound: bool = False
    """Compute the tighter and slower upper bound, as --reference does."""
    allow_trained_draws: bool = False
    """Evaluate a checkpoint even on draws that it was trained on, and mark its row."""
    out: Path | None = None
    """The folder for the results; by default a new one under results/."""
    overwrite: bool = False
    """Replace earlier results in --out."""
    save_designs: Annotated[Literal["npz", "mat"] | None, Lowercase] = None
    """Also save what each agent chose, with the channels and the estimates: npz or mat."""
    no_figures: bool = False
    """Leave out the figures, which take most of a short run's time."""
    style: StylePath = None
    """A matplotlib style file for the figures."""
    timeout: Annotated[float, Field(gt=0)] | None = None
    """Drop a policy of yours that takes more than this many seconds to load, or over one call."""
    device: str = "cpu"
    """The torch device of the neural agents."""
    threads: Threads = 1
    """CPU threads, for the solvers' batches, NumPy and torch."""


def run(options: EvaluateCommand) -> int:
    use_threads(options.threads)
    scenario = options.load_scenario()
    specs, reference = parse_specs(options.agents, options.reference, pool=True)
    _refuse_idle_settings(options, specs)
    channels = announced(options.open_channels(scenario))
    episodes = episode_count(options.episodes, channels, scenario)
    out = options.out or Path("results", f"evaluate-{datetime.now():%Y%m%d-%H%M%S-%f}")
    with holding(out, options.overwrite), ExitStack() as processes:
        require_room(out, scenario, episodes * len(specs), options.save_designs is not None)
        refuse_existing(out.glob(f"designs-*.{options.save_designs}"), options.overwrite)
        agents = _agents(options, specs, scenario, processes)
        with progress_bar() as bar:
            task = bar.add_task("episodes", total=episodes)
            results = evaluate(
                agents,
                scenario,
                options.episodes,
                options.seed,
                channels=channels,
                reference=reference,
                priced_bound=options.priced_bound or None,
                allow_trained_draws=options.allow_trained_draws,
                keep_designs=options.save_designs,
                progress=lambda done: bar.update(task, completed=done),
            )
        _report(results, out, options)
    return bool(results.failures)


def _refuse_idle_settings(options: EvaluateCommand, specs: list[Spec]) -> None:
    trained = [spec for spec in specs if spec.target in AGENTS and AGENTS[spec.target].learner]
    for spec in trained:
        if "seed" in spec.options and not serves_every_scenario(spec.target):
            runs = " ".join(spec_word(spec.target, checkpoint=f"run{n}", label=spec.target) for n in (1, 2))
            raise InputError(
                f"seed= has no effect on {spec.target}, as evaluate trains nothing; name trained runs: {runs}"
            )
    if options.timeout and not any(spec.is_policy for spec in specs):
        raise InputError("--timeout has no effect, as it is for your own policies and none is named")
    if options.device != "cpu" and not trained and not any("checkpoint" in spec.options for spec in specs):
        raise InputError("--device has no effect, as none of these agents has a checkpoint")
    if options.style and options.no_figures:
        raise InputError("--style has no effect with --no-figures")
    if options.overwrite and options.out is None:
        raise InputError("--overwrite has no effect without --out")


def _agents(
    options: EvaluateCommand, specs: list[Spec], scenario: Scenario, processes: ExitStack
) -> dict[str, dict[str, Any]]:
    """Each label's training runs, by name. Users' policies start first, and load while the others are built."""
    builds = [partial(spec.build, seed=options.seed, device=options.device, threads=options.threads) for spec in specs]
    started = [
        PolicyProcess(build, options.threads, options.timeout) if spec.is_policy else None
        for spec, build in zip(specs, builds, strict=True)
    ]
    for policy in filter(None, started):
        processes.enter_context(policy.process)
    agents: dict[str, dict[str, Any]] = {}
    for spec, build, process in zip(specs, builds, started, strict=True):
        pooled = [other for other in specs if other.label == spec.label]
        agents.setdefault(spec.label, {})[_run_name(spec, pooled)] = process or build(scenario)
    return agents


def _run_name(spec: Spec, pooled: list[Spec]) -> str:
    """What tells a training run from the others of its agent."""
    own = [f"{key}={value}" for key, value in spec.options.items() if any(o.options.get(key) != value for o in pooled)]
    target = [spec.target] if any(other.target != spec.target for other in pooled) else []
    return ",".join([*target, *own]) or "0"


def _report(results: Results, out: Path, options: EvaluateCommand) -> None:
    # Collecting matplotlib's many objects, as they are made and again at exit, is a sixth of a short run.
    atexit.register(gc.freeze)
    gc.disable()
    try:
        saved = results.save(out, options.overwrite, not options.no_figures, options.style) if results.outcomes else []
    finally:  # A full disk must not lose the table.
        gc.enable()
        print(results)
    print(f"Saved in {out}: {', '.join(saved)}" if saved else f"Every agent failed, so nothing is saved in {out}")
    for name, reason in results.failures.items():
        print(f"error: {name} failed {reason}", file=sys.stderr)
