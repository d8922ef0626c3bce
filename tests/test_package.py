"""The package as users install it, outside the checkout. Its dependencies come from this environment."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT


def run(*words, **keywords):
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True, **keywords).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_evaluates(source):
    shutil.copytree(
        ROOT,
        "copy",
        ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "results"),
    )
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", "./copy")
        (target,) = Path("dist").glob("*.whl")
        with zipfile.ZipFile(target) as wheel:
            tops = {name.split("/")[0] for name in wheel.namelist() if ".dist-info" not in name}
            assert tops == {"agents", "polar_env"}
            assert "agents/experiments/figures/fig1.toml" in wheel.namelist()
    else:
        for words in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m copy"):
            run("git", *words.split(), cwd="copy")
        target = f"git+{Path('copy').resolve().as_uri()}"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", "site", target)
    installed = os.environ | {"PYTHONPATH": str(Path("site").resolve())}
    assert str(Path("site").resolve()) in run(
        sys.executable, "-c", "import agents; print(agents.__file__)", env=installed
    )
    words = ["evaluate", "--agents", "gnn", "ppo", "unrolled-gnn,starts=1,layers=1", "--episodes", "2", "--no-figures"]
    uncompiled = installed | {"NUMBA_DISABLE_JIT": "1"}  # Each copy would compile the search afresh.
    assert "failed" not in run(sys.executable, "site/bin/polar-swipt", *words, env=uncompiled)
