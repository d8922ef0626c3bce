import os

os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", MPLBACKEND="Agg")

import pytest

from agents.experiments.cli import main
from polar_env.model import plugins


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _forgetting_plugin_files(monkeypatch):
    """Hints name every file that the process has loaded, so one test's must not reach another's."""
    monkeypatch.setattr(plugins, "_LOADED", plugins._LOADED.copy())


@pytest.fixture
def cli(capsys):
    """Run a command line; return its status, output and errors."""

    def run(line, *more):
        status = main([*line.split(), *more])
        return (status, *capsys.readouterr())

    return run
