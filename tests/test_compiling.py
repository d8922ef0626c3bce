"""Kernels compile once, and never run stale code."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from agents.optimiser.lanes.notation import LANES, exp, in_lanes, log, phasor
from polar_env.compiling import kernel

PROGRAM = """
import callee
from polar_env.compiling import kernel

def outer(x):
    return callee.inner(x) + callee.OFFSET

fast = kernel(outer)
{between}
print(fast(2.0))
"""


def run(between="", **environment):
    Path("main.py").write_text(PROGRAM.format(between="exec(__import__('os').environ['BETWEEN'])"))
    os.utime("main.py", (0, 0))
    env = os.environ | {"BETWEEN": between} | environment
    done = subprocess.run([sys.executable, "-B", "main.py"], capture_output=True, text=True, check=True, env=env)
    return float(done.stdout), "Compiling" in done.stderr


def callee(factor, offset):
    return f"OFFSET = {offset}\ndef inner(x):\n    return {factor} * x\n"


def test_an_edit_to_a_callee_or_a_constant_recompiles():
    Path("callee.py").write_text(callee(3, 0))
    # The file changes after it is imported, and before the first call.
    assert run(f"open('callee.py', 'w').write({callee(5, 0)!r})") == (6, True)
    assert [run(), run()] == [(10, True), (10, False)]
    Path("callee.py").write_text(callee(5, 1))
    assert run() == (11, True)


def test_it_runs_where_nothing_can_be_written():
    Path("callee.py").write_text(callee(3, 0))
    Path("__pycache__").touch()  # A file in the folder's place stops even root.
    assert [run(XDG_CACHE_HOME=str(Path("cache").resolve())) for _ in range(2)] == [(6, True), (6, False)]
    assert run(XDG_CACHE_HOME=str(Path("__pycache__").resolve())) == (6, True)


def first_call(capsys, argument=2.0):
    """What a new process gets from a tiny kernel, and whether it compiled."""
    result = kernel(runpy.run_path("tiny.py")["triple"])(argument)
    return result, "Compiling" in capsys.readouterr().err


@pytest.fixture
def cached(capsys):
    Path("tiny.py").write_text("__name__ = 'builtins'\ndef triple(x):\n    return 3 * x\n")
    assert [first_call(capsys), first_call(capsys)] == [(6, True), (6, False)]
    return Path("__pycache__")


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_file_is_replaced(cached, capsys, suffix):
    (path,) = cached.glob(f"*.{suffix}")
    whole = path.read_bytes()
    for damaged in (b"", whole[:5], whole[: len(whole) // 2], bytes(len(whole))):
        path.write_bytes(damaged)
        assert [first_call(capsys), first_call(capsys)] == [(6, True), (6, False)]
    path.unlink()
    path.mkdir()  # Not even root can read or replace this.
    assert [first_call(capsys), first_call(capsys)] == [(6, True), (6, True)]


def test_code_for_other_arguments_is_never_loaded(cached, capsys):
    assert first_call(capsys, 2) == (6, True)
    for_floats, for_integers = sorted(cached.glob("*.nbc"))
    for_integers.replace(for_floats)
    assert first_call(capsys, 0.5) == (1.5, True)


def test_two_kinds_of_cpu_share_no_cache_file():
    Path("callee.py").write_text(callee(3, 0))
    assert [run(), run(NUMBA_CPU_NAME="generic")] == [(6, True), (6, True)]
    assert len(list(Path("__pycache__").glob("*.nbi"))) == 2


def elementary(values, results):
    x, out = in_lanes(values), in_lanes(results)
    for i in range(len(values)):
        turned = phasor(x[i, 0])
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = exp(x[i, 0]), log(x[i, 1]), turned.real, turned.imag


def test_the_vector_functions_match_numpy():
    rng = np.random.default_rng(0)
    x, positive = rng.uniform(-600, 600, (500, LANES)), 10 ** rng.uniform(-300, 300, (500, LANES))
    positive[:250] = rng.uniform(0.3, 3, (250, LANES))
    results = np.zeros((500, 4, LANES))
    extensions = "agents.optimiser.lanes.machine", "agents.optimiser.lanes.elementary"
    kernel(elementary, extensions)(np.stack([x, positive], 1), results)
    np.testing.assert_allclose(results[:, 0], np.exp(x), rtol=1e-12)
    np.testing.assert_allclose(
        results[:, 1:], np.stack([np.log(positive), np.cos(x), np.sin(x)], 1), atol=1e-12, rtol=0
    )
