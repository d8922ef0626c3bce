"""Draw the README's picture of the system: python scripts/draw_system.py docs/figures/system.png."""

import sys

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse, FancyBboxPatch, Polygon

Point = tuple[float, float]
INK, CHOSEN, DATA, ENERGY, PALE = "#22272e", "#c2410c", "#1d64b0", "#1a7f4b", "#eef1f5"


def label(axes: Axes, at: Point, text: str, colour: str = INK, size: int = 10, align: str = "center") -> None:
    axes.text(*at, text, color=colour, size=size, ha=align, va="center", weight="bold" if colour == CHOSEN else None)


def box(axes: Axes, centre: Point, size: Point, text: str = "", colour: str = INK, fill: str = "white") -> None:
    corner = (centre[0] - size[0] / 2, centre[1] - size[1] / 2)
    axes.add_patch(FancyBboxPatch(corner, *size, boxstyle="round,pad=0,rounding_size=0.8", fc=fill, ec=colour))
    label(axes, centre, text, colour)


def arrow(axes: Axes, start: Point, end: Point, colour: str = INK) -> None:
    axes.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0})


def antenna(axes: Axes, x: float, y: float, tilt_degrees: float, width: float) -> None:
    """Two crossed ports, and the polarization that their phases make."""
    axes.plot([x - 1.7, x + 1.7], [y, y], [x, x], [y - 1.7, y + 1.7], color=INK, lw=1.6)
    axes.add_patch(Ellipse((x, y), 4.2, width, angle=tilt_degrees, fc="none", ec=CHOSEN, lw=1.4))


def draw(axes: Axes) -> None:
    box(axes, (10, 17), (14, 24), fill=PALE)
    label(axes, (10, 33), "Base station\n$N$ antennas")
    for index in range(8):
        antenna(
            axes, 7 + 6 * (index % 2), 8.6 + 5.6 * (index // 2), 45 - 90 * (index % 3 == 1), 0.8 + index * 7 % 4 * 0.8
        )
    label(axes, (10, 1.8), "polarizations", CHOSEN)

    label(axes, (33, 33), "Channels\nwhat the agent observes")
    label(axes, (33, 1.8), "beams", CHOSEN)
    for y in (7.5, 23):
        axes.add_patch(Polygon([(17.5, 17), (48, y + 3.4), (48, y - 3.4)], fc=CHOSEN, alpha=0.2, lw=0))

    label(axes, (68, 33), "$K$ users\neach needs both data and energy")
    box(axes, (68, 7.5), (39, 6), fill=PALE)
    antenna(axes, 53, 7.5, -45, 2.6)
    label(axes, (70, 7.5), "another user")
    label(axes, (68, 12.9), "⋮")
    box(axes, (68, 22), (39, 14), fill=PALE)
    antenna(axes, 53, 22, 45, 1.5)
    arrow(axes, (55.5, 22), (59, 22))
    box(axes, (63, 22), (8, 4.4), "split", CHOSEN)
    for y, part, gives, colour in ((25.5, "decoder", "rate", DATA), (18.5, "harvester", "power", ENERGY)):
        arrow(axes, (67, 22), (73, y), colour)
        box(axes, (79, y), (12, 4.4), part, colour)
        arrow(axes, (85, y), (91, y), colour)
        label(axes, (91.6, y), gives, colour, align="left")
    label(axes, (68, 1.8), "polarizations and splits", CHOSEN)
    label(axes, (50, -2.6), "The agent chooses what is orange. Reward = sum of the rates − penalties for unmet needs.")


if __name__ == "__main__":
    figure, axes = plt.subplots(figsize=(9, 3.8))
    figure.subplots_adjust(0, 0, 1, 1)
    axes.set(xlim=(1, 100), ylim=(-5, 36.5), aspect="equal")
    axes.axis("off")
    draw(axes)
    figure.savefig(sys.argv[1], dpi=150)
