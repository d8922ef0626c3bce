"""What a sweep is, from flags or from a TOML file."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field

from agents.experiments.flags import field_value
from agents.experiments.options import READING_OPTIONS, ChannelOptions
from agents.experiments.specs import Spec
from polar_env import PRESETS, InputError, Scenario
from polar_env.errors import choose, unknown
from polar_env.evaluation.metrics import METRICS
from polar_env.model.scenario import scenario_fields
from polar_env.settings import FieldError, Lowercase, NoneByName, Seed, toml_settings

MAX_POINTS = 100_000
PLOT_SETTINGS = ("metric", "x_metric", "convergence", "title")
"""The settings that change only the plot, so that `--redraw` can change them."""


def _metric(name: str) -> str:
    choose("metric", name := name.replace("-", "_"), METRICS)
    return name


OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
FieldName = Annotated[str, AfterValidator(lambda name: name.strip().replace("-", "_"))]
MetricName = Annotated[str, Lowercase, AfterValidator(_metric)]


class SweepOptions(ChannelOptions):
    """What a sweep's flags and its file's keys share."""

    agents: Annotated[list[str], OneOrMore, Field(min_length=1)] = ["rzf"]  # noqa: RUF012
    """As in evaluate. Options may also set scenario or recipe fields, as in gnn,polarization=linear,label=LPA."""
    together: Annotated[list[FieldName], OneOrMore] = []  # noqa: RUF012
    """Varied fields that take their values together, point by point, and not as a grid."""
    episodes: int | None = None
    """Episodes at each point; by default as many as in evaluate."""
    seed: Seed = 0
    """Which draws."""
    train_seeds: Annotated[list[Seed], OneOrMore] = []  # noqa: RUF012
    """An agent that needs weights is trained at each point once for each of these; by default with seed 0."""
    train_channels: Path | None = None
    """A file of other draws to train on, read with the options of --channels."""
    allow_trained_draws: bool = False
    """Evaluate an agent even on draws that it was trained on."""
    reference: str | None = None
    """An agent to which every gap is also measured."""
    priced_bound: bool = False
    """Compute the tighter, slower upper bound, as --reference does."""
    include: Annotated[list[Path], OneOrMore] = []  # noqa: RUF012
    """Files or folders that your code reads. They go to a cluster with it, and a change to one redoes its jobs."""
    timeout: Annotated[float, Field(gt=0, le=1e6)] | None = None
    """Fail a job of your own code that has not finished after this many seconds, and let the rest finish."""
    metric: MetricName = Field(default="reward", description=f"What to plot: {', '.join(METRICS)}.")
    x_metric: Annotated[MetricName | None, NoneByName] = None
    """A metric for the x axis, along which the first varied field then traces each curve."""
    convergence: bool = False
    """Plot the training curves, in place of a varied field."""
    title: str = ""
    """The plot's title."""
    device: str = "cpu"
    """The workers' torch device."""
    recipe: dict[str, Any] = {}  # noqa: RUF012
    """the recipe of the agents that are trained"""


class Sweep(SweepOptions):
    """A grid of scenarios, and the agents to evaluate on it.

    >>> [point.num_users for point in Sweep(scenario="indoor", vary={"num_users": [2, 3]}).points()]
    [2, 3]
    """

    vary: dict[str, Annotated[list[Any], OneOrMore]] = {}  # noqa: RUF012
    """The values of each varied scenario field, or option of an agent. The first is the x axis."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """From a TOML file, whose paths are relative to its own folder."""
        with toml_settings(path) as table:
            if "plugin" in table:
                raise FieldError("a file names components but never loads them; pass --plugin FILE", "plugin")
            sweep, folder = cls(**table), path.parent
            if sweep.scenario.strip().lower() not in PRESETS:
                if not (folder / sweep.scenario).is_file():
                    raise FieldError(unknown("preset or file", sweep.scenario, PRESETS), "scenario")
                sweep = sweep.replace(scenario=str(folder / sweep.scenario))
            sweep.points()
            specs = [Spec.parse(text, folder) for text in sweep.agents]
            is_another = sweep.reference not in (None, *(spec.label for spec in specs))
            return sweep.replace(
                agents=[spec.under(folder).text() for spec in specs],
                reference=Spec.parse(str(sweep.reference), folder).under(folder).text()
                if is_another
                else sweep.reference,
                channels=sweep.channels and folder / sweep.channels,
                train_channels=sweep.train_channels and folder / sweep.train_channels,
                include=[folder / name for name in sweep.include],
            )

    def channel_source(self, training: bool) -> ChannelOptions:
        """Where the training or the evaluation draws come from."""
        path, other = (self.train_channels, self.channels) if training else (self.channels, self.train_channels)
        if other and not path:  # The options of reading are for the other file.
            return ChannelOptions()
        return ChannelOptions(channels=path, **{name: getattr(self, name) for name in READING_OPTIONS})

    def grid(self) -> list[dict[str, Any]]:
        """The varied fields' values at each point, as they were given."""
        for field, values in self.vary.items():
            if not values:
                raise FieldError(f"{field} is varied over no values", field)
            if field in self.fields:
                raise FieldError(f"{field} is both set and varied, so setting it has no effect; drop one", field)
        if self.together and (len(set(self.together)) < 2 or not self.vary.keys() >= set(self.together)):
            raise FieldError(f"together must name two or more of the varied fields; got {self.together}", "together")
        if len(set(counts := [len(self.vary[field]) for field in self.together])) > 1:
            raise FieldError(f"{', '.join(self.together)} vary together, but have {counts} values", "together")
        axes = axes_of(self.vary, self.together)
        steps = [range(len(self.vary[axis[0]])) for axis in axes]
        if math.prod(map(len, steps)) > MAX_POINTS:
            raise InputError(f"the grid has more than {MAX_POINTS:,} points")
        return [
            {field: self.vary[field][step] for axis, step in zip(axes, point, strict=True) for field in axis}
            for point in itertools.product(*steps)
        ]

    @property
    def varied_options(self) -> list[str]:
        """Whatever is varied and is no field of the scenario."""
        return [name for name in self.vary if name not in scenario_fields()]

    def points(self, overrides: Mapping[str, Any] = {}) -> list[Scenario]:
        """The grid's scenarios, with one agent's own fields. Each leaves out the fields that it has no use for."""
        base, options = Scenario.load(self.scenario), self.varied_options
        varied = ({name: values[name] for name in values if name not in options} for values in self.grid())
        return [base.varied(**{**self.fields, **values, **overrides}) for values in varied]


def axes_of(varied: Iterable[str], together: Sequence[str]) -> list[list[str]]:
    """The grid's axes, each as the fields that vary along it.

    >>> axes_of(["a", "b", "c"], together=["c", "a"])
    [['a', 'c'], ['b']]
    """
    axes: dict[str, list[str]] = {}
    for field in varied:
        axes.setdefault(together[0] if field in together else field, []).append(field)
    return list(axes.values())


def parse_vary(texts: list[str]) -> dict[str, list[Any]]:
    """Read `field=1,2,3`. Colons join the parts of one value: a range's ends, or a number for each user.

    >>> parse_vary(["num-users=2,3", "rate_weight=1:2,1"])
    {'num_users': ['2', '3'], 'rate_weight': [['1', '2'], '1']}
    """
    vary: dict[str, list[Any]] = {}
    for text in texts:
        field, equals, values = text.partition("=")
        field = field.strip().replace("-", "_")
        if not equals or field in vary:
            raise InputError(f"--vary takes each field once, as in max_power_dbm=20,25,30; got {text!r}")
        if "[" in values:
            raise InputError(f"--vary joins the parts of one value with colons, as in {field}=1:2,3:4; got {text!r}")
        vary[field] = [field_value(value) for value in values.split(",") if value.strip()]
    return vary
