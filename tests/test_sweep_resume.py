"""Which saved jobs a sweep reuses. These run the jobs without Dask, in place and from copies as on a cluster."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import DATA

from agents.experiments.sweep.dispatch import _sources, jobs_to_do
from agents.experiments.sweep.input_files import InputFile
from agents.experiments.sweep.jobs import Supervision, perform, read_result
from agents.experiments.sweep.own_code import code_digest
from agents.experiments.sweep.plan import make_plan
from agents.experiments.sweep.settings import Sweep
from agents.experiments.sweep.store import OUTCOME, WEIGHTS, JobStore
from polar_env import InputError, evaluate

POLICY = """
import glob, importlib, os, pathlib, runpy, sys
import numpy as np
HERE = pathlib.Path(__file__).parent
{setup}

class Policy:
    def __init__(self, scenario):
        self.number = float({value})

    def act(self, observation):
        return np.full(172, self.number / 10)
"""
NETWORK = """
import torch
from shapes import SIZES

class Net(torch.nn.Linear):
    def __init__(self, scenario):
        super().__init__(*SIZES)
"""
SUPERVISION = Supervision(False, 30, print, lambda: None)


class Constant:
    def __init__(self, number):
        self.act = lambda observation: np.full(172, number / 10)


@pytest.fixture(autouse=True)
def _a_project(_in_an_empty_folder, monkeypatch):
    Path("project/jobs").mkdir(parents=True)
    monkeypatch.chdir("project")


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(str(text))


def policy(value, setup=""):
    write("code/p.py", POLICY.format(setup=setup, value=value))


def jobs_of(**settings):
    return make_plan(Sweep(**{"agents": "code/p.py:Policy", "episodes": 2} | settings)).jobs


def sweep(resume=False, **settings):
    """Do and save what is due. Return the names of those jobs, and the file of the last job's outcome."""
    jobs, store = jobs_of(**settings), JobStore(Path("jobs"))
    todo = jobs_to_do(jobs, store, resume)
    for key, job in todo.items():
        ready = replace(job, weights=InputFile.at(store.path(job.after, WEIGHTS))) if job.after else job
        store.save(key, _sources(job, store), perform(ready, None, None, SUPERVISION))
    return [job.name for job in todo.values()], store.path([*jobs][-1], OUTCOME)


def number_in(path):
    """Tell from a saved reward which number the policy used."""
    reward = read_result(path)[0].metrics["reward"]
    known = evaluate({n: Constant(int(n)) for n in "123"}, "paper", 2).outcomes
    (number,) = [int(n) for n in known if np.array_equal(known[n].metrics["reward"], reward)]
    return number


def newest(number):
    for each in (1, 2):
        write(f"runs/{each}.txt", each)
        os.utime(f"runs/{each}.txt", (0, 1000 + (each == number)))


@pytest.mark.parametrize(
    ("value", "change"),
    [
        ("open(os.path.expandvars('$RUN/w.txt')).read()", lambda n: write("first/w.txt", n)),
        ("open(max(glob.glob('runs/*'), key=os.path.getmtime)).read()", newest),
        ("1 + os.path.exists('flag')", lambda n: n == 1 or write("flag", "")),
    ],
    ids=["expandvars", "chosen by its time", "exists"],
)
def test_a_users_job_is_redone_whatever_it_reads_and_nothing_is_lost(value, change, capsys):
    policy(value, "os.environ['RUN'] = 'first'")
    agents = ["mrt", "code/p.py:Policy"]
    change(1)
    assert number_in(sweep(agents=agents)[1]) == 1
    saved = {path: path.read_bytes() for path in Path("jobs").iterdir()}
    change(2)
    done, outcome = sweep(agents=agents)
    assert done == ["code/p.py:Policy"] and number_in(outcome) == 2
    assert "Redoing 1 saved jobs that run your code" in capsys.readouterr().out
    assert all(path.read_bytes() == content for path, content in saved.items())
    assert sweep(resume=True, agents=agents) == ([], outcome)


@pytest.mark.parametrize(
    ("file", "value", "setup", "include"),
    [
        ("code/late.py", "importlib.import_module('late').VALUE", "", []),
        ("code/pack/sub.py", "importlib.import_module('pack.sub').VALUE", "", []),
        ("code/src/deep/net.py", "VALUE", "from src.deep.net import VALUE", []),
        ("code/run.py", "runpy.run_path(str(HERE / 'run.py'))['VALUE']", "", []),
        ("../far/far.py", "far.VALUE", "sys.path.append(str(HERE.parent.parent / 'far')); import far", []),
        ("../lib/found.py", "importlib.import_module('found').VALUE", "", []),
        ("data/w.txt", "open('data/w.txt').read()[-1]", "", ["data/w.txt"]),
        ("code/data/w.txt", "(HERE / 'data/w.txt').read_text()[-1]", "", ["code/data"]),
    ],
)
def test_code_and_included_files_count_under_resume_and_go_to_a_cluster(
    file, value, setup, include, monkeypatch, capsys
):
    monkeypatch.setenv("PYTHONPATH", f"{os.environ.get('PYTHONPATH', '')}{os.pathsep}{Path('../lib').resolve()}")
    monkeypatch.syspath_prepend(Path("../lib").resolve())
    policy(value, setup)
    write(file, "VALUE = 1")
    first = sweep(include=include)[1]
    write("code/notes.txt", "unrelated")
    write(file, "VALUE = 2")
    assert (number_in(first), number_in(sweep(resume=True, include=include)[1])) == (1, 2)
    assert f"{Path(file).resolve()} has changed" in capsys.readouterr().out
    write(file, "VALUE = 1")
    assert sweep(resume=True, include=include) == ([], first)

    (job,) = jobs_of(include=include).values()
    contents = [[each.read() for each in group] for group in job.inputs]
    assert b"unrelated" not in contents[0]
    write(file, "VALUE = 3")
    shutil.rmtree("code")
    Path("remote.npz").write_bytes(perform(job, None, contents, SUPERVISION)[OUTCOME])
    assert number_in(Path("remote.npz")) == 1


def test_a_module_from_elsewhere_must_be_included():
    policy("sys.path.append('../far') or importlib.import_module('far').VALUE")
    write("../far/far.py", "VALUE = 2")
    with pytest.raises(InputError, match=r"imported .*far\.py.*--include"):
        sweep()
    assert number_in(sweep(include="../far")[1]) == 2


@pytest.mark.parametrize("edit", ["(HERE / 'other.py').write_text('A = 2')", "(HERE / 'other.py').write_text('A = 1')"])
def test_a_job_fails_if_its_code_is_saved_while_it_runs(edit):
    policy(f"{edit} and 1")
    write("code/other.py", "A = 1")
    with pytest.raises(InputError, match=r"other\.py changed while the sweep ran"):
        sweep()


def test_the_training_of_a_users_network_is_reused_under_resume():
    write("code/net.py", NETWORK)
    write("code/shapes.py", "SIZES = 34, 18")
    settings = {
        "agents": "code/net.py:Net,label=net",
        "scenario": "indoor",
        "fields": {"num_users": 2, "antennas_x": 2, "antennas_z": 1},
        "recipe": {"iterations": 1, "validation_episodes": 2},
    }
    assert sweep(**settings)[0] == ["training net with seed 0", "net with seed 0"]
    assert sweep(resume=True, **settings, episodes=3)[0] == ["net with seed 0"]

    jobs, store = jobs_of(**settings), JobStore(Path("jobs"))
    training, evaluation = jobs
    assert not jobs_to_do(jobs, store, resume=True) and len(jobs_to_do(jobs, store, resume=False)) == 2
    store.save(training, _sources(jobs[training], store), {WEIGHTS: b"trained again, and then interrupted"})
    assert list(jobs_to_do(jobs, store, resume=True)) == [evaluation]


@pytest.mark.parametrize("suffix", [".npz", ".json"])
@pytest.mark.parametrize("length", [0, 30, None])
def test_a_cut_or_missing_file_of_a_job_is_redone(suffix, length):
    path = sweep(agents="mrt")[1].with_suffix(suffix)
    path.unlink() if length is None else os.truncate(path, length)
    done, outcome = sweep(agents="mrt")
    assert done == ["mrt"] and read_result(outcome)[0].metrics["reward"].shape == (1, 2)
    assert sweep(agents="mrt") == ([], outcome)


def test_jobs_of_earlier_versions_stay_as_they_are():
    shutil.copytree(DATA / "formats" / "jobs-v2", "jobs", dirs_exist_ok=True)
    saved = {path: path.read_bytes() for path in Path("jobs").iterdir()}
    assert sweep(agents="mrt")[0] == ["mrt"] and all(path.read_bytes() == old for path, old in saved.items())


def test_a_policy_that_ends_its_process_or_stalls_is_a_failure():
    policy("os._exit(7)")
    with pytest.raises(InputError, match="it ended its process with exit status 7"):
        sweep()
    policy("__import__('time').sleep(600)")
    with pytest.raises(InputError, match=r"within the timeout of 0\.5 s"):
        sweep(timeout=0.5)


def test_an_import_that_stalls_is_named(monkeypatch, caplog):
    monkeypatch.setattr("polar_env.evaluation.watch.STALL_S", 0.01)
    write("slow.py", "import time; time.sleep(0.2); Policy = None")
    jobs_of(agents="slow.py:Policy")
    assert "still waiting for the import of slow.py:Policy" in caplog.text


def test_line_ends_make_no_other_version_of_the_package():
    for name, source in (("lf", b"a = 1\n"), ("crlf", b"a = 1\r\n"), ("edited", b"a = 2\n")):
        Path(name, "package").mkdir(parents=True)
        Path(name, "package", "a.py").write_bytes(source)
    lf, crlf, edited = (code_digest([Path(name, "package")]) for name in ("lf", "crlf", "edited"))
    assert lf == crlf != edited
