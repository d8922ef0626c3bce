"""The manual's snippets run, its commands and files parse, and its links lead somewhere."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd
import pytest
from helpers import ROOT

from agents import AGENTS
from agents.experiments.cli import main, parse_command
from agents.experiments.suite.tasks import TASKS
from agents.experiments.sweep.settings import Sweep
from polar_env import Scenario

README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
SMALL = {"--episodes": "8", "--iterations": "2"}


def blocks(page, language):
    """A page's code blocks, apart from those that it marks as not run."""
    return re.findall(rf"(?<!not run -->\n)```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def shrunk(code):
    """Numbers written with an underscore are sizes."""
    return re.sub(r"\b\d+(_\d{3})+\b", "8", code)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("polar-swipt ")]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def save_files(page):
    """Write the files that the page tells its reader to save."""
    for name, code in re.findall(r"Save \w+ as `(\S+)`:\n\n```python\n(.*?)```", page.read_text(), re.DOTALL):
        Path(name).write_text(shrunk(code))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_snippets_run(page):
    """In a process of their own, since some register components."""
    Path("page.py").write_text(shrunk("\n".join(blocks(page, "python"))))
    run = subprocess.run([sys.executable, "-W", "error::RuntimeWarning", "page.py"], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_the_readmes_policy_runs_as_a_script(capsys):
    save_files(README)
    runpy.run_path("my_policy.py", run_name="__main__")
    table = capsys.readouterr().out
    assert re.search(r"^\W*mine +-?\d", table, re.MULTILINE)
    assert "failed" not in table


@pytest.mark.parametrize("page", [README, DOCS / "tutorial.md"], ids=lambda page: page.name)
def test_a_newcomer_can_follow_the_page(page):
    save_files(page)
    for words in commands(page):
        size = (
            ["--iterations", "2"]
            if words[0] == "train"
            else []
            if "--redraw" in words or words[0] == "suite"
            else ["--episodes", "8"]
        )
        if size and size[0] not in words:
            words += size
        words = [SMALL.get(flag, word) for flag, word in zip(["", *words], words, strict=False)]
        assert main([re.sub(r"=(\d+),[\d,]+$", r"=\1", word) for word in words]) == 0  # One point of a sweep.
    assert list(Path("results").glob("*/table.tex"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_files_parse(page):
    for words in commands(page):
        _, options = parse_command(words)
        assert Scenario.load("indoor").varied(**getattr(options, "fields", {}))
    for text in blocks(page, "toml"):
        Path("file.toml").write_text(text)
        assert Sweep.read(Path("file.toml")).points() if "agents" in text else Scenario.load("file.toml")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"(\$\$?)[^$]+\1", "", prose(page))):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_every_agent_and_option_is_listed():
    page = (DOCS / "agents.md").read_text()
    options = {option for entry in AGENTS.values() for option in resolve_name(entry.agent).options_class.model_fields}
    assert [name for name in [*AGENTS, *options] if not re.search(f"`{name}[`=]", page)] == []


def test_the_readmes_leaderboard_is_that_of_the_saved_suite_and_of_the_full_table():
    full = {
        row.split("`")[1]: row for row in reversed(re.findall(r"^\| `.* ±.*", (DOCS / "agents.md").read_text(), re.M))
    }
    scores = pd.read_csv(DOCS / "figures/suite.csv").set_index(["agent", "task"])["score"].dropna()
    rows = re.findall(r"^\| `([\w-]+)`[^|]*\|(.*\d\.\d\d.*)\|", README.read_text(), re.MULTILINE)
    assert len(rows) > 4
    for agent, cells in rows:
        *own, paper = (cell.strip(" *") for cell in cells.split("|"))
        assert own == [f"{scores[agent][task]:z.2f}" if task in scores[agent] else "–" for task in [*TASKS, "total"]]
        assert paper == (full[agent].split("|")[2].split()[0] if agent in full else "")
