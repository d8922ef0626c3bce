"""The look that every figure shares. Figures are drawn without pyplot, so they need no screen."""

import hashlib
import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patheffects import Normal
from matplotlib.text import Text

_COLOURS = ("#000000", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777")
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_MARKERS = "os^vDPX*<>h"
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
    "gnn": ("#e69f00", "h", "-"),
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
def styled(font_size: float = 9, layout: bool = True) -> Iterator[None]:
    """Draw inside this. Labels are plain text, so a `$` in a user's name is no formula.

    Without `layout`, a figure sets its own margins, and is saved in half the time.
    """
    style: Any = {
        "text.parse_math": False,
        "font.size": font_size,
        "axes.titlesize": font_size,
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.alpha": 0.3,
        "pdf.fonttype": 42,
        "figure.constrained_layout.use": layout,
    }
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def line_style(index: int) -> dict[str, Any]:
    """Lines differ in dashes and markers as well as colour, so they read in greyscale."""
    return {
        "color": _COLOURS[index % len(_COLOURS)],
        "linestyle": _DASHES[index % len(_DASHES)],
        "marker": _MARKERS[index % len(_MARKERS)],
    }


def agent_styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Each agent's colour, marker and dashes. They follow from its name, so they are the same in every figure.

    Only if two names of one figure fall on the same colour and marker does the later in the alphabet move.

    >>> agent_styles(["rzf", "mine"])["mine"] == agent_styles(["mine"])["mine"]
    True
    """
    names = list(names)
    looks: dict[str, tuple[str, str, Any]] = {name: _BUILT_IN[name] for name in names if name in _BUILT_IN}
    for name in sorted(set(names) - looks.keys()):
        first = int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:4])
        choices = [
            (_OTHER_COLOURS[n % len(_OTHER_COLOURS)], _MARKERS[n % len(_MARKERS)], _DASHES[n % len(_DASHES)])
            for n in range(first, first + len(_OTHER_COLOURS) * len(_MARKERS))
        ]
        taken = {(colour, marker) for colour, marker, _ in looks.values()}
        looks[name] = next((choice for choice in choices if choice[:2] not in taken), choices[0])
    return {name: dict(zip(("color", "marker", "linestyle"), looks[name], strict=True)) for name in names}


def figure_files(figure: Figure, stem: str, dpi: int = 150, outlines: bool = False) -> dict[str, bytes]:
    """The figure as `stem`.png and `stem`.pdf, by file name. Call it inside `styled`.

    With `outlines` the PDF's text is drawn as shapes, which takes a third of the time of embedding the font.

    >>> list(figure_files(Figure(figsize=(1, 1)), "plot"))
    ['plot.png', 'plot.pdf']
    """
    png = figure_bytes(figure, "png", dpi)
    for text in figure.findobj(Text) if outlines else ():
        text.set_path_effects([Normal()])
    return {f"{stem}.png": png, f"{stem}.pdf": figure_bytes(figure, "pdf", dpi)}


def figure_bytes(figure: Figure, kind: str = "png", dpi: int = 150) -> bytes:
    """The figure as a PNG or PDF file, the same bytes each time."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=dpi, metadata={"CreationDate": None} if kind == "pdf" else None)
    return buffer.getvalue()
