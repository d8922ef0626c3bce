"""`polar-swipt benchmark`."""

import math
import platform
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from pydantic import Field

from agents.experiments.benchmark.clock import Clock
from agents.experiments.benchmark.features import GROUPS, Workload
from agents.experiments.flags import CommandOptions
from agents.experiments.options import Threads, use_threads
from agents.registry import AGENTS, name_of
from polar_env import Scenario, load_plugin
from polar_env.errors import choose
from polar_env.storage import csv_bytes, json_bytes, versions, write_files, writing_folder

FORMAT_VERSION = 1
FILES = ("benchmark.csv", "record.json")


class BenchmarkCommand(CommandOptions):
    sizes: list[str] = ["1x1", "3x7", "9x5", "paper", "indoor", "dense", "office", "40x160", "64x1024"]  # noqa: RUF012
    """Presets, scenario files, or KxN for `dense` with those sizes."""
    features: list[str] = list(GROUPS)  # noqa: RUF012
    """The groups to time."""
    agents: list[str] = list(AGENTS)  # noqa: RUF012
    """The agents to time, in the groups agents and training."""
    seconds: Annotated[float, Field(gt=0, le=60)] = 0.3
    """The time spent repeating each case."""
    out: Path | None = None
    """A folder in which to save the table."""
    overwrite: bool = False
    """Replace an earlier table in --out."""
    device: str = "cpu"
    """The torch device of the neural agents."""
    threads: Threads = 1
    """CPU threads."""


def scenario_of(size: str) -> Scenario:
    if not (match := re.fullmatch(r"(\d+)[xX×](\d{1,9})", size)):
        return Scenario.load(size)
    users, antennas = map(int, match.groups())
    rows = max((rows for rows in range(1, math.isqrt(antennas) + 1) if antennas % rows == 0), default=1)
    return Scenario.load("dense", num_users=users, antennas_x=antennas // rows, antennas_z=rows)


def time_group(group: str, size: str, options: BenchmarkCommand) -> list[tuple[str, int, float, float, float, int]]:
    """Each case's name, items a call, seconds an item, CartPole's seconds, their ratio, and peak megabytes."""
    use_threads(options.threads)
    for plugin in options.plugin:
        load_plugin(plugin)
    scenario, names = scenario_of(size), list(map(name_of, options.agents))
    clock, rows = Clock(options.seconds), []
    with tempfile.TemporaryDirectory() as folder:
        for case, items, call in GROUPS[group](
            Workload(scenario, options.device, Path(folder), names, options.threads)
        ):
            seconds, cartpole_s, peak_bytes = clock.measure(call)
            rows.append(
                (case, items, seconds / items, cartpole_s, seconds / items / cartpole_s, round(peak_bytes / 1e6))
            )
    return rows


def run(options: BenchmarkCommand) -> int:
    with writing_folder(options.out, "benchmark", FILES, options.overwrite) if options.out else nullcontext():
        _time_all(options)
    return 0


def _time_all(options: BenchmarkCommand) -> None:
    import pandas as pd

    groups = [choose("feature", name, {group: group for group in GROUPS}) for name in options.features]
    sizes = list({size: scenario_of(size) for size in options.sizes})
    list(map(name_of, options.agents))  # Refuses an unknown agent before any work.
    print(f"{'size':<10}{'case':<38}{'items':>7}{'µs an item':>14}{'CartPole steps':>16}{'peak MB':>9}", flush=True)
    rows = []
    # Each group and size has a fresh process, so that its peak memory is its own.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        for group in groups:
            for size in sizes[: 1 if group == "start-up" else None]:
                for row in processes.submit(time_group, group, size, options).result():
                    case, items, item_s, _, steps, peak_mb = row
                    print(
                        f"{size:<10}{case:<38}{items:>7}{item_s * 1e6:>14,.1f}{steps:>16,.2f}{peak_mb:>9}", flush=True
                    )
                    rows.append((size, *row))
    if options.out:
        table = pd.DataFrame(
            rows, columns=["size", "case", "items", "item_s", "cartpole_s", "cartpole_steps", "peak_mb"]
        )
        record = {
            "format_version": FORMAT_VERSION,
            "kind": "benchmark",
            "machine": platform.machine(),
            "versions": versions(),
        }
        record["options"] = options.model_dump(mode="json", exclude={"out"})
        write_files(options.out, dict(zip(FILES, (csv_bytes(table), json_bytes(record)), strict=True)))
