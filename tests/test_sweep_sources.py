"""What a job is seen to depend on. These run jobs without Dask, on the driver's disk and through a mirror of it."""

import os
import sqlite3
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors.numpy

from agents.experiments.sweep import stalls
from agents.experiments.sweep.disks import answer
from agents.experiments.sweep.jobs import Remote, perform, read_result
from agents.experiments.sweep.plan import make_plan
from agents.experiments.sweep.settings import Sweep
from agents.experiments.sweep.sources import code_digest
from agents.experiments.sweep.store import OUTCOME, Store
from polar_env import InputError, evaluate
from polar_env.model.encoding import action_size

POLICY = """
import glob, importlib, io, os, pathlib, sys, tempfile
import h5py, numpy as np, safetensors.numpy
from polar_env.model.encoding import action_size
FAR = {far!r}

class Policy:
    def __init__(self, scenario):
        self.size = action_size(scenario)

    def act(self, observation):
        {setup}
        return np.full(self.size, float({value}) / 10)
"""


class Constant:
    def __init__(self, size, number):
        self.act = lambda observation: np.full(size, number / 10)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(str(text))


def text_in(path):
    return lambda number: write(path, number)


def module_in(path):
    return lambda number: write(path, f"VALUE = {number}")


def hdf5(number):
    with h5py.File("../far/w.h5", "w") as file:
        file["w"] = number


def link(number):
    write(f"run{number}/w.txt", number)
    Path("latest").unlink(missing_ok=True)
    Path("latest").symlink_to(f"run{number}")


def case(name, value, change, setup="pass"):
    """A policy whose number is `value`, and how to make that number 1 or 2."""
    return pytest.param(setup, value, change, id=name)


CASES = [
    case("PYTHONPATH", "importlib.import_module('found').VALUE", module_in("../lib/found.py")),
    case("submodule", "importlib.import_module('pack.sub').VALUE", module_in("code/pack/sub.py")),
    case("sys.path", "importlib.import_module('far').VALUE", module_in("../far/far.py"), "sys.path.append(FAR)"),
    case(
        "shadowed",
        "importlib.import_module('twin').VALUE",
        lambda n: module_in(["../lib", "code"][n - 1] + "/twin.py")(n),
    ),
    case("absolute", "np.loadtxt(FAR + '/w.txt')", text_in("../far/w.txt")),
    case("beside", "pathlib.Path(__file__).with_name('w.txt').read_text()", text_in("code/w.txt")),
    case("unwrapped", "io.FileIO('w.txt').read()", text_in("w.txt")),
    case("absent", "open('w.txt').read() if os.path.exists('w.txt') else 1", lambda n: n == 1 or write("w.txt", n)),
    case(
        "absent module", "1 + bool(importlib.util.find_spec('extra'))", lambda n: n == 1 or write("../lib/extra.py", "")
    ),
    case("listing", "open(max(glob.glob(FAR + '/*.txt'))).read()", lambda n: write(f"../far/{n}.txt", n)),
    case(
        "made folder",
        "1 + os.path.exists('new/w')",
        lambda n: n == 1 or write("new/w", ""),
        "os.makedirs('new', exist_ok=True)",
    ),
    case("link", "(pathlib.Path('latest').resolve() / 'w.txt').read_text()", link),
    case("h5py", "h5py.File(FAR + '/w.h5')['w'][()]", hdf5),
    case(
        "safetensors",
        "safetensors.numpy.load_file(FAR + '/w')['w'][0]",
        lambda n: safetensors.numpy.save_file({"w": np.array([n])}, "../far/w"),
    ),
    case("variable", "os.getenv('POLICY_NUMBER', 1)", lambda n: n == 1 or os.environ.update(POLICY_NUMBER="2")),
]


@pytest.fixture(autouse=True)
def _a_project(tmp_path, monkeypatch):
    for name in ("project/jobs", "far", "lib"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.chdir("project")
    monkeypatch.syspath_prepend(tmp_path / "lib")
    yield
    os.environ.pop("POLICY_NUMBER", None)


def job_of(setup, value, **settings):
    write("code/p.py", POLICY.format(far=str(Path("../far").resolve()), setup=setup, value=value))
    (job,) = make_plan(Sweep(agents="code/p.py:Policy", episodes=2, **settings)).jobs.values()
    return job


def is_saved(job):
    return Store(Path("jobs")).find(job.key, job.results)


def number_of(job, mirrored=False):
    """Run and save the job, and tell from its reward which number the policy used."""
    store = Store(Path("jobs"))
    store.save(job.key, perform(job, None, Remote(answer, Path("../downloads").resolve()) if mirrored else None, False))
    reward = read_result(store.path(job.key, OUTCOME))[0].metrics["reward"]
    known = evaluate({n: Constant(action_size(Sweep().load_scenario()), int(n)) for n in "123"}, "paper", 2).outcomes
    (number,) = [int(n) for n in known if np.array_equal(known[n].metrics["reward"], reward)]
    return number


@pytest.mark.parametrize("mirrored", [False, True], ids=["local", "remote"])
@pytest.mark.parametrize(("setup", "value", "change"), CASES)
def test_a_job_is_redone_when_what_it_used_changes(setup, value, change, mirrored, request):
    change(1)
    job = job_of(setup, value)
    assert number_of(job, mirrored) == 1
    if "made folder" in request.node.name and not mirrored:
        number_of(job)  # The first run made the folder that it had not found.
    for unrelated in (
        "notes.txt",
        "code/other.py",
        "../lib/other.py",
        "../far/notes.md" * ("glob" not in value) or "x",
    ):
        write(unrelated, "unrelated")
    assert is_saved(job)
    change(2)
    assert not is_saved(job)
    if mirrored or "getenv" not in value:  # A local job inherits its variables, here from a server started earlier.
        assert number_of(job, mirrored) == 2 and is_saved(job)


def test_a_remote_job_reads_nothing_from_its_own_disk():
    """The driver here has files that this machine lacks."""
    far = Path("../far").resolve()
    write("../real/w.txt", 2)
    write("../real/extra.py", "VALUE = 1")
    far.rmdir()
    job = job_of("sys.path.append(FAR); import extra", "extra.VALUE + np.loadtxt(FAR + '/w.txt')")

    def driver(question):
        return answer([question[0], question[1].replace(str(far), str(far.with_name("real"))), *question[2:]])

    Path("result.npz").write_bytes(
        perform(job, None, Remote(driver, Path("../downloads").resolve()), False).files[OUTCOME]
    )
    expected = evaluate({"3": Constant(action_size(Sweep().load_scenario()), 3)}, "paper", 2).outcomes["3"]
    assert np.array_equal(read_result(Path("result.npz"))[0].metrics["reward"], expected.metrics["reward"])


def test_what_a_job_writes_is_no_source_and_an_undone_edit_counts_again():
    setup = "open('log.txt', 'a').write('x'); t = pathlib.Path(tempfile.mkdtemp(dir=FAR), 't'); t.write_text('0')"
    write("w.txt", 1)
    job = job_of(setup, "int(t.read_text()) + int(open('w.txt').read())")
    assert number_of(job) == 1 and Path("log.txt").read_text() and is_saved(job)
    write("w.txt", 2)
    assert number_of(job) == 2
    write("w.txt", 1)
    assert is_saved(job)


def test_another_search_path_or_an_upgraded_package_redoes_a_job(monkeypatch, tmp_path):
    write("../lib/found.py", "VALUE = 1")
    write("../far/found.py", "VALUE = 2")
    job = job_of("import found", "found.VALUE")
    assert number_of(job) == 1
    monkeypatch.syspath_prepend(tmp_path / "far")
    assert not is_saved(job)
    write("../site-packages/installed/__init__.py", "")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    job = job_of("import installed", "1")
    assert number_of(job) == 1 and is_saved(job)
    write("../site-packages/installed/data.txt", "new")
    assert not is_saved(job)


def test_a_database_is_watched_and_a_job_that_runs_a_program_is_never_reused():
    sqlite3.connect("w.db").execute("pragma user_version = 1")
    job = job_of("import sqlite3", "sqlite3.connect('w.db').execute('pragma user_version').fetchone()[0]")
    assert number_of(job) == 1 and is_saved(job)
    sqlite3.connect("w.db").execute("pragma user_version = 2")
    assert not is_saved(job)
    job = job_of("import subprocess", "subprocess.check_output([sys.executable, '-S', '-c', 'print(2)'])")
    assert number_of(job) == 2 and not is_saved(job)


def test_included_files_of_one_name_are_both_watched_and_never_mixed_up():
    write("a/w.txt", 1)
    write("b/w.txt", 2)
    job = job_of("pass", "1", include=["a/w.txt", "b/w.txt"])
    for name in ("a/w.txt", "b/w.txt"):
        assert number_of(job) == 1 and is_saved(job)
        write(name, 3)
        assert not is_saved(job)
    assert number_of(job_of("pass", "open('w.txt').read()", include=["a/w.txt"])) == 3
    with pytest.raises(InputError, match=r"2 of the --include files are named w\.txt"):
        number_of(job_of("pass", "open('w.txt').read()", include=["a/w.txt", "b/w.txt"]))


def test_a_policy_that_ends_its_process_or_stalls_is_a_failure():
    with pytest.raises(InputError, match="its process ended with exit status 7"):
        number_of(job_of("os._exit(7)", "1"))
    with pytest.raises(InputError, match=r"within the timeout of 0\.5 s"):
        number_of(job_of("import time; time.sleep(600)", "1", timeout=0.5))


def test_an_import_that_stalls_is_named(monkeypatch, capsys):
    monkeypatch.setattr(stalls, "FIRST_NOTICE_S", 0.01)
    write("slow.py", "import time; time.sleep(0.1); Policy = None")
    make_plan(Sweep(agents="slow.py:Policy"))
    assert "importing slow.py:Policy" in capsys.readouterr().err


def test_line_ends_make_no_other_version_of_the_package():
    for name, source in (("lf", b"a = 1\n"), ("crlf", b"a = 1\r\n"), ("edited", b"a = 2\n")):
        Path(name, "package").mkdir(parents=True)
        Path(name, "package", "a.py").write_bytes(source)
    lf, crlf, edited = (code_digest([Path(name, "package")]) for name in ("lf", "crlf", "edited"))
    assert lf == crlf != edited
