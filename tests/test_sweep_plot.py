"""A sweep's plot and LaTeX table, from saved tables."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, ROOT

from agents.experiments.sweep import drawing
from polar_env.plotting import agent_styles


@pytest.fixture
def drawn(cli, monkeypatch):
    """Redraw a small table of a plugin's sweep, and return the figure."""
    table = pd.DataFrame(
        {
            "agent": ["rzf"] * 3 + ["'=50% $mine_1$"] * 3,
            "mean_gain_db": [-70, -60, -65] * 2,
            "sum_rate": [9, 5, 7, 1, 3, 2],
            "harvested_w": [1e-6, 3e-6, 2e-6] * 2,
            "feasible": [0.0, 0.9, 0.4, 1, 1, 1],
            "reward": 1.0,
            "notes": [""] * 3 + ["unfinished"] * 3,
        }
    )
    ends = {
        f"{name}_{end}": table[name] * by for name in table.columns[2:6] for end, by in (("low", 0.9), ("high", 1.1))
    }
    Path("out").mkdir()
    table.assign(**ends).to_csv("out/summary.csv", index=False)
    settings = {"metric": "reward", "convergence": False, "title": "", "vary": {"mean_gain_db": ["-70", "-60", "-65"]}}
    record = {"format_version": 2, "sweep": settings | {"plugin": ["gone.py"], "fields": {"channel": "gone"}}}
    Path("out/record.json").write_text(json.dumps(record))
    figures = []
    monkeypatch.setattr(drawing, "figure_files", lambda figure, *_, **__: figures.append(figure) or {})

    def draw(flags):
        assert cli(f"sweep --redraw --out out {flags}")[0] == 0
        return figures[-1]

    return draw


def markers(figure, hollow):
    lines = [line for line in figure.axes[0].get_lines() if line.get_marker() and (line.get_mfc() == "white") == hollow]
    return [tuple(point) for line in lines for point in line.get_xydata()]


def test_unpenalised_metrics_are_hollow_where_mostly_infeasible(drawn):
    figure = drawn("--metric sum_rate")
    assert markers(figure, hollow=True) == [(-70, 9), (-65, 7)] and len(markers(figure, hollow=False)) == 4
    assert "Hollow markers" in Path("out/plot-caption.tex").read_text()
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("Mean gain (dB)", "Sum-rate (bit/s/Hz)")
    assert markers(drawn("--metric reward"), hollow=True) == []
    assert "Hollow" not in Path("out/plot-caption.tex").read_text()


def test_a_metric_on_the_x_axis(drawn):
    figure = drawn("--metric reward --x-metric harvested_w")
    assert figure.axes[0].get_xlabel() == "Total harvested power (µW)"
    assert np.allclose(markers(figure, hollow=True), [(1, 1), (2, 1)])


def test_names_stay_text_and_keep_their_style_and_marks(drawn):
    legend = drawn("--metric sum_rate").legends[0]
    assert [text.get_text() for text in legend.get_texts()] == ["rzf", "=50% $mine_1$*"]
    line, style = legend.get_lines()[0], agent_styles(["rzf"])["rzf"]
    assert (line.get_color(), line.get_marker()) == (style["color"], style["marker"])
    assert not legend.get_title().get_text()
    assert r"{*}=50\% \$mine\_1\$: unfinished." in Path("out/plot-caption.tex").read_text()


def test_a_table_has_the_agents_down_the_field_across_and_one_metric(drawn):
    drawn("--metric harvested_w")
    lines = Path("out/table.tex").read_text().splitlines()
    assert r"Mean gain (dB) & $-$70 & $-$60 & $-$65 \\" in lines
    assert r"=50\% \$mine\_1\${*} & 1.00$\pm$0.10 & 3.00$\pm$0.30 & 2.00$\pm$0.20 \\" in lines
    assert r"power ($\mu$W)" in Path("out/table-caption.tex").read_text()
    assert r"rzf & 0.0$\pm$0.0 & 90.0$\pm$9.0 &" in Path("out/table-feasible.tex").read_text()
    assert Path("out/table-reward.tex").exists() and drawn("") and not Path("out/table-reward.tex").exists()


def test_a_sweep_of_version_3_has_fields_that_vary_together_and_an_option(cli):
    shutil.copytree(DATA / "formats" / "sweep-v3", "out")
    figure, summary = drawing.sweep_figure("out", metric="sum_rate"), pd.read_csv("out/summary.csv")
    assert [tick.get_text() for tick in figure.axes[0].get_xticklabels()] == ["1\n2", "2\n3"]
    agents, values = ([text.get_text() for text in legend.get_texts()] for legend in figure.legends)
    assert (agents, values, figure.legends[1].get_title().get_text()) == (["rzf", "wmmse"], ["1", "5"], "Iterations")
    drawn = sorted(y for hollow in (True, False) for _, y in markers(figure, hollow))
    assert drawn == pytest.approx(sorted(summary["sum_rate"]))
    assert cli("sweep --redraw --out out")[0] == 0 and "Iterations: 5" in Path("out/table.tex").read_text()


def test_a_style_file_restyles_the_plot(drawn, cli):
    Path("my.mplstyle").write_text(
        "\ufeff# Mine\r\nfont.size: 11  # larger\r\nlines.linewidth : 2\r\nfigure.figsize: 5, 3\r\n"
        'axes.prop_cycle: cycler(color=["#ff0000", "#0000ff"])\r\n',
        encoding="utf-8",
    )
    figure = drawn("--style my.mplstyle")
    line = figure.axes[0].get_lines()[0]
    assert (figure.get_figwidth(), figure.axes[0].xaxis.label.get_size()) == (5, 11)
    assert (line.get_linewidth(), line.get_color()) == (2, "#ff0000")
    for text, message in {
        "font.sise: 9": "line 1: unknown setting 'font.sise'; did you mean 'font.size'",
        "\nfont.size: big": "line 2",
        "text.usetex: True": "plain text",
    }.items():
        Path("my.mplstyle").write_text(text)
        for command in ("sweep", "evaluate", "reproduce"):
            status, _, errors = cli(f"{command} --style my.mplstyle --out new")
            assert status == 2 and message in errors and not Path("new").exists()


def test_a_redraw_changes_the_plot_and_nothing_else(cli):
    shutil.copytree(DATA / "formats" / "sweep-v1", "out")
    for flags, message in {
        "--episodes 9": "--episodes has no effect with --redraw",
        "--max-power-dbm 9": "--max-power-dbm has no effect with --redraw",
        "--workers 2": "no effect with --redraw",
        "--convergence": "no training curves",
        "--metric fairness": "fairness cannot be plotted",
    }.items():
        status, _, errors = cli(f"sweep --redraw --out out {flags}")
        assert status == 2 and message in errors
    assert cli("sweep --redraw --out out --episodes 3 --metric sum_rate")[0] == 0


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: text + ("," * text.partition("\n")[0].count(",") + "\n") * 2,
        lambda text: text.replace("\n", ",,\n").replace("e-0", "E-0").replace("'=", "="),
    ],
)
def test_a_table_that_a_spreadsheet_saved_draws_the_same(drawn, saved):
    def look():
        figure = drawn("--metric sum_rate --x-metric harvested_w")
        return markers(figure, True), markers(figure, False), Path("out/table.tex").read_text()

    clean, path = look(), Path("out/summary.csv")
    path.write_bytes(saved(path.read_text()).encode())
    assert look() == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"0.4,", b"40%,", "line 4: feasible is '40%'"),
        (b"'=50% $mine_1$", b"#NAME?", "line 5: agent is '#NAME?'"),
        (b"rzf", b"r\xe9f", "CSV UTF-8"),
        (b"agent,", b"My table\nagent,", "must begin with the header"),
        (b"rzf,-60", b"rzf", "line 3: there are"),
        (b"rzf,-60", b"rzf,", "line 3: mean_gain_db is ''"),
    ],
)
def test_a_table_that_a_spreadsheet_spoilt_is_refused(drawn, cli, old, new, message):
    Path("out/summary.csv").write_bytes(Path("out/summary.csv").read_bytes().replace(old, new))
    status, _, errors = cli("sweep --redraw --out out")
    assert status == 2 and message in errors


def test_a_sweep_whose_jobs_all_failed_has_an_empty_plot(drawn):
    Path("out/summary.csv").write_text(Path("out/summary.csv").read_text().partition("\n")[0])
    assert not drawn("").axes[0].get_lines()


def test_the_manuals_stored_figures_redraw(cli):
    shutil.copytree(ROOT / "docs" / "reproduction" / "fig1", "out/fig1", ignore=shutil.ignore_patterns("plot.*"))
    assert cli("reproduce --redraw --out out")[0] == 0
    assert Path("out/fig1/plot.pdf").read_bytes().startswith(b"%PDF")
