"""Tables that fit one column of an IEEE page, and captions, in LaTeX."""

import math
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import product, zip_longest

from polar_env.evaluation.formatting import Quantity
from polar_env.evaluation.metrics import MOSTLY_INFEASIBLE
from polar_env.evaluation.summary import Row

COLUMN_PT = 252
GAP_PT = 6
"""Between two columns of a table."""
NAME_CHARACTERS = (40, 24, 18, 12)
"""The widths that a table tries for its first column, to be shortest. A longer name has a line of its own."""
HEADING_CHARACTERS = (15, 10)
"""Those that it tries for the headings of the others."""
HOLLOW = f"Hollow markers: the thresholds are met less than {MOSTLY_INFEASIBLE:.0%} of the time."

_ESCAPES = {symbol: f"\\{symbol}" for symbol in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # After the \\ that ends a row, [ and * would be read as its arguments.
    "*": "{*}",
    "µ": r"$\mu$",
    "±": r"$\pm$",
    "−": "$-$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
}
_GREEK = (
    "αalpha βbeta γgamma δdelta εepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu νnu ξxi πpi ρrho σsigma τtau "
    "υupsilon φphi χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΦPhi ΨPsi ΩOmega"
)
_ESCAPES |= {letter[0]: f"$\\{letter[1:]}$" for letter in _GREEK.split()}
_WIDTHS_PT = dict.fromkeys(" .,:/()[]fijlrt", 2.4) | dict.fromkeys("±-−=mw%&", 6.6) | dict.fromkeys("@MW", 7.6)

Line = Sequence[str]
"""A row's name and its cells, as plain text. A name alone is the heading of a group of rows."""


def escaped(text: str) -> str:
    r"""Text that LaTeX prints as it stands, with a minus sign before a number.

    >>> print(escaped("net_2, 5%, -3"))
    net\_2, 5\%, $-$3
    """
    signed = re.sub(r"(?<![^\s=(\[])-(?=\d)", "−", " ".join(text.split())).replace(" ±", "±")
    return re.sub("-(?=-)", "-{}", "".join(_ESCAPES.get(character, character) for character in signed))


def cell(quantity: Quantity, row: Row) -> str:
    """A mean with the half-width of its interval, or for a share the wider side, since that interval is uneven."""
    mean, low, high = quantity.estimate(row)
    if math.isnan(mean):
        return "–"
    if quantity.is_share and not math.isnan(low):
        return f"{mean:.1f} ±{max(high - mean, mean - low):.1f}"
    return quantity.text(row)


def tabular(head: Sequence[Line], body: Sequence[Line], footnotes: Sequence[str] = ()) -> bytes:
    r"""A table for the booktabs package. Columns that would not fit continue in a further block below.

    >>> print(tabular([["Agent", "Reward"]], [["rzf", "2.00 ±0.50"]]).decode().splitlines()[-3])
    rzf & 2.00$\pm$0.50 \\
    """
    layouts = (_layout(head, body, footnotes, *sizes) for sizes in product(NAME_CHARACTERS, HEADING_CHARACTERS))
    preamble = [r"% Needs \usepackage{booktabs}.", rf"{{\footnotesize\setlength{{\tabcolsep}}{{{GAP_PT / 2:g}pt}}%"]
    return "\n".join([*preamble, *min(layouts, key=len), r"\end{tabular}}", ""]).encode()


def caption_file(stem: str, *sentences: str) -> dict[str, bytes]:
    r"""The file of a `\caption`, by name, to go beside the figure or table `stem`."""
    return {f"{stem}-caption.tex": f"\\caption{{{escaped(' '.join(sentences))}}}\n".encode()}


def means_over(rows: Iterable[Row], sequential: bool) -> str:
    """Words for what the rows' means are taken over.

    >>> means_over([{"episodes": 1000, "runs": 3}], sequential=False)
    '1,000 channel realisations, and for a trained agent 3 training seeds'
    """
    episodes, runs = ({int(row[name]) for row in rows if row.get(name, 0) > 0} for name in ("episodes", "runs"))
    counts = " or ".join(f"{count:,}" for count in sorted(episodes)) or "the"
    seeds = " or ".join(map(str, sorted(runs - {1})))
    what = "episodes and their time slots" if sequential else "channel realisations"
    return f"{counts} {what}" + f", and for a trained agent {seeds} training seeds" * bool(seeds)


def marked(row: Mapping[str, str]) -> str:
    """An agent's name, with an asterisk if it has notes."""
    return row["agent"] + "*" * bool(row.get("notes"))


def mark_notes(rows: Iterable[Row]) -> list[str]:
    """What the asterisks mean, without the details that the notes give in brackets.

    >>> mark_notes([{"agent": "gnn", "notes": f"run {n}: unfinished training (iteration {n})"} for n in (1, 2)])
    ['*gnn: unfinished training.']
    """
    notes: dict[str, dict[str, None]] = {}
    for row in (row for row in rows if row.get("notes")):
        brief = re.sub(r" \(.*?\)(?=; |$)|(?:^|(?<=; ))run .*?: ", "", row["notes"])
        notes.setdefault(row["agent"], {}).update(dict.fromkeys(brief.split("; ")))
    return [f"*{agent}: {'; '.join(own)}." for agent, own in notes.items()]


def _layout(
    head: Sequence[Line], body: Sequence[Line], footnotes: Sequence[str], characters: int, heading: int
) -> list[str]:
    """The table's lines, where its first column holds so many `characters`, and the others' headings `heading`."""
    headings = [part for line in head for part in _stacked(line, characters, heading)]
    numbers = [["" if len(name) > characters else name, *cells] for name, *cells in body if cells]
    names_pt, *widths_pt = (max(map(_width_pt, column)) for column in zip(*headings, *numbers, strict=True))
    across, width_pt = _fitting(names_pt, widths_pt)

    def spanning(text: str, font: str = "") -> list[str]:
        parts = textwrap.wrap(text, int(len(text) * max(200, width_pt) / _width_pt(text))) if text else []
        return [rf"\multicolumn{{{1 + across}}}{{@{{}}l@{{}}}}{{{font}{escaped(part)}}} \\" for part in parts]

    def row(name: str, cells: Sequence[str]) -> list[str]:
        return [" & ".join(map(escaped, [name, *cells])) + r" \\"] if name or any(cells) else []

    lines = [rf"\begin{{tabular}}{{@{{}}l{'r' * across}@{{}}}}"]
    for block in (slice(start, start + across) for start in range(0, len(widths_pt) or 1, across)):
        lines += [r"\midrule" if block.start else r"\toprule"]
        lines += [text for name, *cells in headings for text in row(name, cells[block])] + [r"\midrule"]
        for name, *cells in body:
            if not cells:
                lines += spanning(name, r"\itshape ")
            else:
                lines += spanning(name) + row("", cells[block]) if len(name) > characters else row(name, cells[block])
    return [*lines, r"\bottomrule", *(text for note in footnotes for text in spanning(note))]


def _stacked(headings: Line, characters: int, heading: int) -> list[Line]:
    """The lines that a row of headings takes. A column's unit has one of its own."""
    columns = (re.split(r" (?=\()", text, maxsplit=1) for text in headings[1:])
    stacks = [
        [text for part in parts for text in textwrap.wrap(part, heading, break_long_words=len(part) > 30)]
        for parts in columns
    ]
    return list(zip_longest(textwrap.wrap(headings[0], characters), *stacks, fillvalue=""))


def _width_pt(text: str) -> float:
    """About that of 8-point Times, and seldom less."""
    return sum(_WIDTHS_PT.get(letter, 5.8 if letter.isupper() else 4) for letter in text.replace(" ±", "±"))


def _fitting(names_pt: float, widths_pt: Sequence[float]) -> tuple[int, float]:
    """The columns in each of the fewest equal blocks that fit the page's column, and the table's width."""
    across, width_pt = 1, names_pt
    for blocks in range(1, len(widths_pt) + 1):
        across = math.ceil(len(widths_pt) / blocks)
        width_pt = names_pt + sum(GAP_PT + max(widths_pt[place::across]) for place in range(across))
        if width_pt <= COLUMN_PT:
            break
    return across, width_pt
