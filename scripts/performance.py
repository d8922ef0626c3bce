"""Time the cases of docs/performance.md, and write their numbers into that page. Run it on a quiet machine.

It also redraws docs/figures/speed.png. With --redraw it only fills the page from docs/figures/benchmark.csv.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd

from agents.experiments.cli import main
from polar_env.evaluation.formatting import significant

DOCS = Path(__file__).parents[1] / "docs"
PAGE, TABLE = DOCS / "performance.md", DOCS / "figures" / "benchmark.csv"


def run_first_commands(page: Path, name: str, out: Path) -> list[Path]:
    """Run the page's first block of commands with this name. Return their folders."""
    block = re.findall(rf"```sh\n(polar-swipt {name} .*?)\n```", page.read_text(encoding="utf-8"), re.DOTALL)[0]
    commands = {out / f"{name}-{index}": line.split()[1:] for index, line in enumerate(block.splitlines())}
    for folder, words in commands.items():
        if main([*words, "--out", str(folder)]):
            raise SystemExit(f"{' '.join(words)} failed")
    return list(commands)


def filled(page: str, table: pd.DataFrame) -> str:
    """The page with new cells in each table whose rows are cases and whose columns are sizes."""
    cells = {
        (row["case"], row["size"]): f"{significant(1e3 * row['item_s'])} ({significant(row['cartpole_steps'])})"
        for row in table.to_dict("records")
    }
    lines, sizes = [], list[str]()
    for line in page.split("\n"):
        case, *rest = (cell.strip(" `") for cell in line.strip("|").split("|"))
        if case == "timed" or not rest:
            sizes = [size.replace(" × ", "x") for size in rest]
        elif sizes and not case.startswith("---"):
            line = f"| {' | '.join([case, *(cells.get((case, size), '') for size in sizes)])} |"
        lines.append(line)
    return re.sub(r"[\d.]+(?= µs\. A size)", f"{1e6 * table['cartpole_s'].median():.1f}", "\n".join(lines))


if __name__ == "__main__":
    if sys.argv[1:] != ["--redraw"]:
        with tempfile.TemporaryDirectory() as scratch:
            (results,) = run_first_commands(DOCS / "agents.md", "evaluate", Path(scratch))
            shutil.copyfile(results / "speed.png", DOCS / "figures" / "speed.png")
            folders = run_first_commands(PAGE, "benchmark", Path(scratch))
            pd.concat([pd.read_csv(folder / TABLE.name) for folder in folders]).to_csv(TABLE, index=False)
    PAGE.write_text(filled(PAGE.read_text(encoding="utf-8"), pd.read_csv(TABLE)), encoding="utf-8")
