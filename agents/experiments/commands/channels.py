"""`polar-swipt channels`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from agents.experiments.options import ScenarioOptions, Threads, progress_bar, use_threads
from polar_env.arrays import Array
from polar_env.data.export import write_channels
from polar_env.data.sampler import ChannelSampler, generator
from polar_env.data.tr38901 import DEPLOYMENTS, Tr38901
from polar_env.errors import choose
from polar_env.settings import Lowercase, Seed


class Options(ScenarioOptions):
    out: Path
    """The file to write: .npy, .npz or .mat."""
    draws: Annotated[int, Field(ge=1, le=10**9)] = 1000
    """How many."""
    source: Annotated[str, Lowercase] = "model"
    """model (the scenario's own), or Sionna's TR 38.901 indoor-office or umi."""
    seed: Seed = 0
    """Which draws."""
    stream: Annotated[Literal["export", "evaluation"], Lowercase] = "export"
    """export meets no other command's draws; evaluation gives those that evaluate uses for this seed."""
    overwrite: bool = False
    """Replace the file if it exists."""
    threads: Threads = 1
    """CPU threads."""


def run(options: Options) -> int:
    use_threads(options.threads)
    scenario, rng = options.load_scenario(), generator(options.seed, options.stream)
    choose("source", options.source, dict.fromkeys(["model", *DEPLOYMENTS]))

    def chunks() -> Iterator[Array]:
        if options.source == "model":
            source: Iterator[Array] = (draws.channels for draws in ChannelSampler(scenario, rng).chunks(options.draws))
        else:
            source = Tr38901(scenario, options.source).chunks(options.draws, rng)
        with progress_bar() as bar:
            task = bar.add_task("draws", total=options.draws)
            for chunk in source:
                yield chunk
                bar.advance(task, len(chunk))

    record = options.model_dump(include={"source", "seed", "stream"}) | {"scenario": scenario.model_dump()}
    shape = (options.draws, *scenario.channel_shape)
    write_channels(options.out, shape, chunks(), json.dumps(record), options.overwrite)
    print(f"Saved {options.out}: complex64 {list(shape)}, as [draws, K, N, 2, 2]")
    return 0
