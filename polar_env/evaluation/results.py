"""What `evaluate` returns."""

import os
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from polar_env.errors import InputError
from polar_env.evaluation import folder as folders
from polar_env.evaluation.csv_tables import episode_pieces
from polar_env.evaluation.metrics import metrics_of
from polar_env.evaluation.results_data import ResultsData
from polar_env.evaluation.table import as_text

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from polar_env.plotting import StyleFile


class Results(ResultsData):
    """The outcome of `evaluate`. Printing it shows the tables.

    `failures` says where and why each dropped agent failed. `outcomes[name].metrics` and `outcomes[name].users` hold
    an agent's arrays, [training runs, episodes] and [training runs, episodes, K].

    >>> import agents, polar_env
    >>> results = polar_env.evaluate({"rzf": agents.make("rzf", "indoor")}, "indoor", episodes=4)
    >>> len(results.summary), len(results.episodes), results.outcomes["rzf"].users["rates"].shape
    (1, 4, (1, 4, 4))
    """

    @cached_property
    def summary(self) -> "pd.DataFrame":
        """A row an agent, with the columns of `summary.csv`."""
        import pandas as pd

        return pd.DataFrame(self.rows, columns=None if self.rows else ["agent", *metrics_of(self.scenario)])

    @cached_property
    def seeds(self) -> "pd.DataFrame":
        """A row for each training run of the agents that have several, as in `seeds.csv`."""
        import pandas as pd

        return pd.DataFrame(self.run_rows, columns=None if self.run_rows else ["agent", "run"])

    @cached_property
    def episodes(self) -> "pd.DataFrame":
        """A row for each agent, training run and episode, as in `episodes.csv`. It is held whole in memory."""
        import pandas as pd

        parts = [pd.DataFrame(texts | numbers) for texts, numbers in episode_pieces(self)]
        if not parts:
            return pd.DataFrame(columns=["agent", "episode", *metrics_of(self.scenario)])
        table = pd.concat(parts, ignore_index=True)
        flags = dict.fromkeys(table.select_dtypes(bool), "int8")
        return table.astype(flags | {"agent": pd.CategoricalDtype(list(self.outcomes))})

    def record(self) -> dict[str, Any]:
        """What is needed to repeat the run, as in `record.json`."""
        return folders.record_of(self)

    def figure(self, name: str = "figure", style: "StyleFile" = None) -> "Figure":
        """One of the figures that `save` writes: "figure", "users", "speed" or "episode".

        Args:
            style: the path of a matplotlib style file.
        """
        from polar_env.evaluation.figure import one_figure

        return one_figure(self, name, style)

    def save(
        self, folder: str | os.PathLike[str], overwrite: bool = False, figures: bool = True, style: "StyleFile" = None
    ) -> list[str]:
        """Write the tables, the record, the figures and any designs that were kept, and return the files' names.

        Earlier results are replaced only with `overwrite`, and never by those of a run in which every agent failed.
        If some failed, the earlier results are also kept in a subfolder. `style` is as in `figure`.
        """
        if not figures:
            if style is not None:
                raise InputError("style has no effect with figures=False")
            return folders.save(self, Path(folder), overwrite, dict)
        from polar_env.evaluation.figure import all_files

        return folders.save(self, Path(folder), overwrite, partial(all_files, self, style))

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Open what `save` wrote. This runs no code, and needs none of the plugins that made the results."""
        return cls(**folders.load(Path(folder)))

    def __str__(self) -> str:
        return as_text(self)
