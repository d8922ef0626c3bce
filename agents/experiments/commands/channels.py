"""`polar-swipt channels`."""

import json
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from agents.experiments.options import ScenarioOptions, Threads, progress_bar, use_threads
from polar_env import InputError, Scenario
from polar_env.arrays import Array
from polar_env.data.export import write_channels
from polar_env.data.sampler import ChannelSampler, generator
from polar_env.data.tr38901 import DEPLOYMENTS, FIELDS_READ, SPEC_VERSION, Tr38901
from polar_env.data.traces import Traces, episode_seeds
from polar_env.errors import choose
from polar_env.model.effects import unused_fields
from polar_env.model.fields import PILOT_FIELDS
from polar_env.settings import Lowercase, Seed

SIZES = ("num_users", "antennas_x", "antennas_z", "slots")


class ChannelsCommand(ScenarioOptions):
    """The flags of `polar-swipt channels`."""

    out: Path
    """The file to write: .npy, .npz, .mat or .h5."""
    draws: Annotated[int, Field(ge=1, le=10**9)] = 1000
    """How many; on a sequential scenario each is an episode."""
    source: Annotated[str, Lowercase] = "model"
    """model (the scenario's own), or Sionna's TR 38.901 indoor-office or umi."""
    seed: Seed | None = None
    """Which draws; by default new ones, whose seed is printed."""
    stream: Annotated[Literal["export", "evaluation"], Lowercase] = "export"
    """export meets no other command's draws; evaluation gives those that evaluate uses for the same --seed."""
    overwrite: bool = False
    """Replace the file if it exists."""
    threads: Threads = 1
    """CPU threads."""


def run(options: ChannelsCommand) -> int:
    """Write the file, and return the exit status."""
    use_threads(options.threads)
    scenario = options.load_scenario()
    choose("source", options.source, dict.fromkeys(["model", *DEPLOYMENTS]))
    _check_effects(options, scenario)
    seed = options.seed
    if seed is None:  # Two files with one seed would share their draws. `evaluate` has the seed 0 unless told.
        seed = secrets.randbits(63) if options.stream == "export" else 0

    def chunks() -> Iterator[Array]:
        with progress_bar() as bar:
            task = bar.add_task("draws", total=options.draws)
            for chunk in _draws(options, scenario, generator(seed, options.stream)):
                yield chunk
                bar.advance(task, len(chunk) / scenario.slots)

    specification = {} if options.source == "model" else {"tr38901_version": SPEC_VERSION}
    record = {"source": options.source, "seed": seed, "stream": options.stream, "scenario": scenario.model_dump()}
    shape = (options.draws, *[scenario.slots] * scenario.sequential, *scenario.channel_shape)
    write_channels(options.out, shape, chunks(), json.dumps(record | specification), options.overwrite)
    axes = f"[draws, {'slots, ' * scenario.sequential}K, N, 2, 2]"
    origin = f", from TR 38.901 version {SPEC_VERSION}" * bool(specification)
    print(f"Saved {options.out}: complex64 {list(shape)}, as {axes}{origin}. The same draws come with --seed {seed}")
    return 0


def _draws(options: ChannelsCommand, scenario: Scenario, rng: np.random.Generator) -> Iterator[Array]:
    """The file's slots in order, in pieces [n, K, N, 2, 2]."""
    if options.source != "model":
        return Tr38901(scenario, options.source).chunks(options.draws, rng)
    if scenario.sequential:
        return (slot.channels for _ in range(options.draws) for slot in Traces(scenario, episode_seeds(rng, 1)))
    return (draws.channels for draws in ChannelSampler(scenario, rng).chunks(options.draws))


def _check_effects(options: ChannelsCommand, scenario: Scenario) -> None:
    """Refuse what seems to shape these channels and does not. Name the flags that only describe the problem."""
    changed = [name for name in scenario.differences(Scenario.load(options.scenario)) if name in options.fields]
    of_model = unused_fields(scenario, from_file=True).keys() - unused_fields(scenario).keys()
    if errors := [name for name in changed if name in ("estimation_nmse_db", *PILOT_FIELDS)]:
        raise InputError(f"{errors[0]} has no effect on a file, which holds true channels; give it to evaluate")
    if options.source != "model":
        if options.stream == "evaluation":
            raise InputError(f"--stream evaluation has no meaning with --source {options.source}: evaluate draws none")
        if ignored := [name for name in changed if name in of_model and name not in FIELDS_READ]:
            raise InputError(f"{ignored[0]} has no effect with --source {options.source}; leave it out")
    if rest := [name for name in changed if name not in of_model and name not in SIZES]:
        print(f"note: channels do not depend on {', '.join(rest)}; give that to evaluate or train", file=sys.stderr)
