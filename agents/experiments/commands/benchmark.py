"""`polar-swipt benchmark`."""

import math
import platform
import re
import tempfile
from pathlib import Path
from typing import Annotated

from pydantic import Field

from agents.experiments.benchmark.clock import Clock
from agents.experiments.benchmark.complexity import complexity_files
from agents.experiments.benchmark.features import GROUPS, Workload
from agents.experiments.child_process import ChildProcess
from agents.experiments.flags import CommandOptions
from agents.experiments.options import Threads, use_threads
from agents.experiments.specs import Spec, parse_specs
from agents.registry import AGENTS
from polar_env import InputError, Scenario, load_plugin
from polar_env.errors import choose
from polar_env.evaluation.csv_tables import rows_csv
from polar_env.evaluation.formatting import significant
from polar_env.evaluation.summary import Row
from polar_env.storage import json_bytes, versions, write_files, writing_folder

FORMAT_VERSION = 2
FILES = ("benchmark.csv", "complexity.tex", "complexity-caption.tex", "record.json")


class BenchmarkCommand(CommandOptions):
    sizes: list[str] = ["1x1", "3x7", "9x5", "paper", "indoor", "dense", "office", "40x160", "64x1024"]  # noqa: RUF012
    """Presets, scenario files, or KxN for `dense` with those sizes."""
    features: list[str] = list(GROUPS)  # noqa: RUF012
    """The groups to time."""
    agents: list[str] = list(AGENTS)  # noqa: RUF012
    """The agents to time, named as in evaluate. The group training times the built-in ones."""
    seconds: Annotated[float, Field(gt=0, le=60)] = 0.3
    """The time spent repeating each case."""
    out: Path | None = None
    """A folder in which to save the table, and that of the agents' complexity in LaTeX."""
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


def time_group(group: str, size: str, specs: list[Spec], options: BenchmarkCommand) -> list[Row]:
    """The rows of `benchmark.csv`."""
    use_threads(options.threads)
    for plugin in options.plugin:
        load_plugin(plugin)
    clock, rows = Clock(options.seconds), []
    with tempfile.TemporaryDirectory() as folder:
        for case in GROUPS[group](Workload(scenario_of(size), options.device, Path(folder), specs, options.threads)):
            seconds, cartpole_s, peak_bytes = clock.measure(case.call)
            row: Row = {"size": size, "case": case.name, "items": case.items, "item_s": seconds / case.items}
            row |= {"cartpole_s": cartpole_s, "cartpole_steps": row["item_s"] / cartpole_s}
            rows.append(row | {"peak_mb": round(peak_bytes / 1e6), "parameters": case.parameters})
    return rows


def run(options: BenchmarkCommand) -> int:
    if options.out is None:
        _time_all(options)
        return 0
    with writing_folder(options.out, "benchmark", FILES, options.overwrite):
        rows = _time_all(options)
        record = {"format_version": FORMAT_VERSION, "kind": "benchmark", "machine": platform.machine()}
        record |= {"versions": versions(), "options": options.model_dump(mode="json", exclude={"out"})}
        files = {"benchmark.csv": rows_csv(rows)} | complexity_files(rows, options.device, options.threads)
        write_files(options.out, files | {"record.json": json_bytes(record)}, set(FILES[:-1]) - files.keys())
    print(f"Saved in {options.out}: {', '.join(files)}, record.json")
    return 0


def _time_all(options: BenchmarkCommand) -> list[Row]:
    groups = [choose("feature", name, {group: group for group in GROUPS}) for name in options.features]
    sizes, (specs, _) = list({size: scenario_of(size) for size in options.sizes}), parse_specs(options.agents)
    for spec in (spec for spec in specs if spec.is_designs):
        raise InputError(f"{spec.target} holds designs, which take no time; score it with evaluate")
    built_in, policies = [spec for spec in specs if not spec.is_policy], [[spec] for spec in specs if spec.is_policy]
    print(
        f"{'size':<10}{'case':<38}{'items':>7}{'ms an item':>12}{'CartPole steps':>16}{'peak MB':>9}{'parameters':>12}"
    )
    rows: list[Row] = []
    for group in groups:
        for size in sizes[: 1 if group == "start-up" else None]:
            # Each has a fresh process, so that its peak memory is its own, and so are a policy's modules.
            for some in [built_in, *policies] if group == "agents" else [built_in]:
                with ChildProcess(time_group) as process:
                    rows += map(_printed, process.call(group, size, some, options))
    return rows


def _printed(row: Row) -> Row:
    times = f"{significant(1e3 * row['item_s']):>12}{significant(row['cartpole_steps']):>16}"
    count = "" if row["parameters"] is None else f"{row['parameters']:>12,}"
    print(f"{row['size']:<10}{row['case']:<38}{row['items']:>7}{times}{row['peak_mb']:>9}{count}", flush=True)
    return row
