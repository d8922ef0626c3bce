"""The command line's shared parts: values, plugins, and settings that would have no effect."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import COMMAND

from agents.experiments.cli import COMMANDS
from agents.experiments.commands import sweep
from agents.experiments.flags import parse
from agents.experiments.options import ChannelOptions
from agents.experiments.specs import spec_word
from polar_env import InputError, Scenario, sample_channels

PLUGIN = """
import polar_env

def fewer(scenario, rates, harvested_w, transmit_w, {name}=0.5):
    return {name} * rates.sum(-1)

polar_env.register_objective("fewer", fewer)
"""


def options_of(line, options=ChannelOptions):
    return parse("", "", options, line.split())


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ("--noise-dbm -6e1 --decoder_noise_dbm=-.7e2", {"noise_dbm": -60, "decoder_noise_dbm": -70}),
        ("--x-range-m -4e0 -1 --z-range-m -3:-2", {"x_range_m": (-4, -1), "z_range_m": (-3, -2)}),
        ("--harvest-threshold-dbm -30 none -35 -30", {"harvest_threshold_dbm": (-30, None, -35, -30)}),
        ("--harvest-threshold-dbm -30,None,-35,-30", {"harvest_threshold_dbm": (-30, None, -35, -30)}),
        ("--harvest-threshold-dbm=none,-30,-35,-30", {"harvest_threshold_dbm": (None, -30, -35, -30)}),
        ("--harvest-threshold-dbm none", {"harvest_threshold_dbm": None}),
        (
            "--rate-weight 1, 2, 0, 1 --rate-threshold [1,2,0,1]",
            {"rate_weight": (1, 2, 0, 1), "rate_threshold": (1, 2, 0, 1)},
        ),
    ],
)
def test_values_as_people_type_them(line, fields):
    assert options_of(line).load_scenario() == Scenario(**fields)


def test_a_list_leaves_the_file_after_it_alone():
    options = options_of("--title -3dB --train-seeds 1 2 --rate-threshold 1 2 3 4 study.toml", sweep.SweepCommand)
    assert (options.file, options.title, options.train_seeds) == (Path("study.toml"), "-3dB", [1, 2])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--rate-threshold 1 2", "rate_threshold has 2 values.*K = 4"),
        ("--max-power-dbm 20 30", "max_power_dbm"),
        ("--channels-gain-db -70", "--channels-gain-db has no effect without"),
        ("--channels-variable H", "--channels-variable has no effect without"),
        ("--channels-axes draws,K,N,i,j", "--channels-axes has no effect without"),
        ("--channels g.npy --inverse-xpd 0.5", "inverse_xpd has no effect on channels from a file"),
        ("--channels g.npy --channel depolarized", "channel has no effect on channels from a file"),
        ("--harvester-saturation-dbm -25", "harvester_saturation_dbm.*no effect"),
        ("--harvest-threshold-dbm none --harvest-penalty 3", "harvest_penalty has no effect"),
        ("--plugin missing.py", "cannot read the plugin missing.py"),
    ],
)
def test_what_is_refused(line, message):
    np.save("g.npy", sample_channels(Scenario(), 2, 0))
    with pytest.raises(InputError, match=message):
        options = options_of(line)
        options.open_channels(options.load_scenario())


def test_a_scenario_file_may_describe_the_model_that_made_the_draws():
    np.save("g.npy", sample_channels(Scenario(), 2, 0))
    Path("s.toml").write_text("inverse_xpd = 0.5")
    options = options_of("--scenario s.toml --channels g.npy --max-power-dbm 20")
    assert len(options.open_channels(options.load_scenario())) == 2


def test_every_command_takes_a_plugin(cli, capsys):
    for name in COMMANDS:
        with pytest.raises(SystemExit):
            cli(f"{name} --help")
        assert "--plugin FILE" in capsys.readouterr().out


def test_a_plugins_parameter_may_not_hide_behind_another_flag():
    Path("mine.py").write_text(PLUGIN.format(name="workers"))
    run = subprocess.run([COMMAND, "sweep", "--plugin", "mine.py", "--workers", "2"], capture_output=True, text=True)
    assert run.returncode == 2 and "--workers is taken" in run.stderr


def test_a_plugin_may_wrap_a_built_in_channel():
    Path("mine.py").write_text("""
import polar_env
def weaker(scenario, rng, count):
    return polar_env.sample_channels(scenario.replace(channel="kronecker"), count, int(rng.integers(2**32))) / 2
polar_env.register_channel("weaker", weaker)
""")
    line = "evaluate --plugin mine.py --channel weaker --rician-db 3 --agents mrt --episodes 2 --no-figures"
    run = subprocess.run([COMMAND, *line.split()], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")


def test_redirected_output_is_utf_8_whatever_the_system_prefers():
    line = "evaluate --agents mrt,label=δ --episodes 2 --no-figures"
    run = subprocess.run([COMMAND, *line.split()], capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert {"δ", "±"} <= set(run.stdout.decode())


def test_on_windows_an_agent_is_quoted_for_cmd(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert spec_word("gnn", checkpoint=r"C:\My runs\R&D") == r'"gnn,checkpoint=C:\My runs\R&D"'
    assert spec_word("gnn", checkpoint="a,b") == '"gnn,checkpoint=""a,b"""'


def test_help_imports_no_slow_library():
    modules = "; ".join(f"import agents.experiments.commands.{name}" for name in ("sweep", "reproduce"))
    code = f"{modules}; import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "dask", "pandas", "matplotlib", "numba", "scipy", "h5py"} & set(loaded)
