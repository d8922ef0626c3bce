"""The look that every figure shares. Figures are drawn without pyplot, so they need no screen."""

import hashlib
import io
import math
import os
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import Normal
from matplotlib.text import Text

from polar_env.errors import InputError, unknown
from polar_env.settings import read_text

Look: TypeAlias = dict[str, Any]
"""The keywords of a line."""
StyleFile: TypeAlias = str | os.PathLike[str] | None
"""The path of a matplotlib style file."""

_PAPER = {
    "figure.figsize": (3.48, 2.4),  # One panel, as wide as a column of an IEEE page.
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "legend.frameon": False,
    "legend.borderpad": 0.1,
    "legend.borderaxespad": 0.2,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 2.6,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.25,
    "lines.linewidth": 1.0,
    "lines.markersize": 4.5,
    "lines.markeredgewidth": 0.8,
    "savefig.dpi": 200,
}
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_MARKERS = "os^vDPX*<>"
_BUILT_IN = {
    "multistart": ("#000000", "o", "-"),
    "unrolled-gnn": ("#d55e00", "s", "-"),
    "rzf": ("#0072b2", "^", "--"),
    "zf": ("#56b4e9", "v", ":"),
    "mrt": ("#8c564b", "<", ":"),
    "random": ("#999999", "X", ":"),
    "wmmse": ("#009e73", "D", "-."),
    "sca": ("#cc79a7", "P", "-."),
    "sdr": ("#6a3d9a", "*", "--"),
    "gradient-ascent": ("#006d77", ">", "-."),
    "gnn": ("#e69f00", "h", "-"),
    "polar-gnn": ("#b2182b", "d", "-"),
    "kalman": ("#0072b2", "D", "--"),
    "dnn": ("#808000", ">", "--"),
    "ppo": ("#6a3d9a", "d", "-."),
    "sac": ("#b2182b", "p", "--"),
    "td3": ("#006d77", "H", ":"),
    "myopic": ("#cc79a7", "v", "--"),
    "drift-plus-penalty": ("#009e73", "P", "-."),
    "price-gnn": ("#b2182b", "*", "-"),
}
"""The colour, marker and dashes of the agents that come with the package."""
_OTHER_COLOURS = ("#e7298a", "#1f3a93", "#17becf", "#66a61e", "#a6761d", "#9467bd", "#e41a1c", "#444444", "#005a32")


@contextmanager
def styled(font_size: float = 9) -> Iterator[None]:
    """Draw inside this. Labels are plain text, so a `$` in a user's name is no formula."""
    style: Any = {
        "text.parse_math": False,
        "font.size": font_size,
        "axes.titlesize": "medium",
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.alpha": 0.3,
        "pdf.fonttype": 42,
        "figure.constrained_layout.use": True,
    }
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@contextmanager
def paper_style(file: StyleFile = None) -> Iterator[None]:
    """As `styled`, for a figure that goes into a paper, and with a user's style file on top."""
    settings: Any = _PAPER | read_style(file)
    with styled(font_size=8), matplotlib.rc_context(settings):
        yield


def read_style(file: StyleFile) -> dict[str, Any]:
    """A style file's settings. Matplotlib's own reader would pass over a misspelt one, and draw without it."""
    settings: Any = matplotlib.RcParams()
    for number, line in enumerate([] if file is None else read_text(Path(file)).splitlines(), 1):
        key, _, value = (part.strip() for part in re.sub(r'("[^"]*")|#.*', r"\1", line).partition(":"))
        try:
            if key and key not in settings.validate:
                raise ValueError(unknown("setting", key, settings.validate))
            if key:
                settings[key] = re.sub(r'^"([^"]*)"$', r"\1", value)
            if key == "text.usetex" and settings[key]:
                raise ValueError("labels are plain text, so leave out text.usetex and choose a font.family")
        except ValueError as error:
            raise InputError(f"{file}, line {number}: {error}") from None
    return dict(settings)


def agent_styles(names: Iterable[str]) -> dict[str, Look]:
    """Each agent's colour, marker and dashes. They follow from its name, so they are mostly the same in every figure.

    A name that is not built in moves on from a marker or a colour that the figure already has. A style's own
    `axes.prop_cycle` is given out in order, on top.

    >>> [style["marker"] for style in agent_styles(["rzf", "multistart"]).values()]
    ['^', 'o']
    """
    names = list(names)
    looks: dict[str, tuple[str, str, Any]] = {name: _BUILT_IN[name] for name in names if name in _BUILT_IN}
    for name in sorted(set(names) - looks.keys()):
        first = int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:4])
        colour, marker, dashes = (
            min(
                pool[first % len(pool) :] + pool[: first % len(pool)], key=[look[part] for look in looks.values()].count
            )
            for part, pool in enumerate(list[Any]([_OTHER_COLOURS, _MARKERS, _DASHES]))
        )
        looks[name] = colour, marker, dashes
    cycle = matplotlib.rcParams["axes.prop_cycle"]
    own = [{}] if cycle == matplotlib.rcParamsDefault["axes.prop_cycle"] else list(cycle)
    return {
        name: dict(zip(("color", "marker", "linestyle"), looks[name], strict=True)) | own[index % len(own)]
        for index, name in enumerate(names)
    }


def panels(rows: int, columns: int, height: float = 1.0) -> tuple[Figure, Any]:
    """A figure and its axes [rows, columns]. Each has the style's `figure.figsize`, with its height times `height`."""
    width_in, height_in = matplotlib.rcParams["figure.figsize"]
    figure = Figure(figsize=(columns * width_in, rows * height * height_in))
    return figure, figure.subplots(rows, columns, squeeze=False)


def add_legend(figure: Figure, entries: Mapping[str, Look], title: str = "", side: str = "lower") -> None:
    """Add a legend outside the panels, in the fewest rows that fit, and make the figure taller by its height."""
    lines, labels = [Line2D([], [], **look) for look in entries.values()], [wrapped(name) for name in entries]
    place: Any = f"outside {side} center"
    for columns in sorted({math.ceil(len(lines) / rows) for rows in range(1, len(lines) + 1)}, reverse=True):
        legend = figure.legend(lines, labels, title=wrapped(title, 64), loc=place, ncols=columns)
        for text in (text for text in legend.get_texts() if "\n" in text.get_text()):
            text.set_linespacing(1.0)
        box = legend.get_window_extent()
        if box.width <= figure.bbox.width or columns == 1:
            figure.set_figheight(figure.get_figheight() + box.height / figure.dpi)
            return
        legend.remove()


def wrapped(text: str, width: int = 32) -> str:
    """A name on at most four lines."""
    return textwrap.fill(text, width, break_on_hyphens=False, max_lines=4, placeholder="…")


def figure_files(figure: Figure, stem: str, outlines: bool = False) -> dict[str, bytes]:
    """The figure as `stem`.png and `stem`.pdf, by file name. Call it inside `paper_style`.

    With `outlines` the PDF's text is drawn as shapes, which takes a third of the time of embedding the font.

    >>> list(figure_files(Figure(figsize=(1, 1)), "plot"))
    ['plot.png', 'plot.pdf']
    """
    if layout := figure.get_layout_engine():  # Once, where saving would do it for each file.
        layout.execute(figure)
    with matplotlib.rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
        png = figure_bytes(figure, "png", None)
        for text in figure.findobj(Text) if outlines else ():
            text.set_path_effects([Normal()])
        return {f"{stem}.png": png, f"{stem}.pdf": figure_bytes(figure, "pdf", None)}


def figure_bytes(figure: Figure, kind: str = "png", dpi: int | None = 150) -> bytes:
    """The figure as a PNG or PDF file, the same bytes each time."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=dpi, metadata={"CreationDate": None} if kind == "pdf" else None)
    return buffer.getvalue()
