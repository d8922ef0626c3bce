"""One writer at a time, and nothing left behind."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from helpers import DATA

from polar_env import InputError
from polar_env.evaluation.csv_tables import rows_csv
from polar_env.storage import write_files, writing_file, writing_folder

WRITER = """
from pathlib import Path
from polar_env.evaluation.csv_tables import rows_csv
from polar_env.storage import replacing, writing_file, writing_folder
with writing_folder(Path("run"), "train"), replacing(Path("run/weights.safetensors")) as partial:
    with writing_file(Path("data/g.npy")) as draws:
        partial.touch(), draws.touch()
        print("writing", flush=True)
        input()
"""


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def test_a_second_writer_is_refused_and_a_dead_one_is_cleared(cli):
    train, channels = "train --agent dnn --iterations 1 --out run --overwrite", "channels --draws 2 --out data/g.npy"
    with subprocess.Popen([sys.executable, "-c", WRITER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline() == b"writing\n"
        for line in (train, channels):
            status, out, errors = cli(line)
            assert (status, out) == (2, "") and "another run is writing" in errors
        with writing_folder(Path("data"), "evaluate"):  # It must spare the living writer's partial file.
            assert sum(name.startswith(".partial") for name in names("data")) == 1
        writer.send_signal(signal.SIGKILL)
    assert len(names("run")) == len(names("data")) == 2
    assert cli(train)[0] == cli(channels)[0] == 0
    assert (names("run"), names("data")) == (["curve.csv", "weights.safetensors"], ["g.npy"])


def test_a_thread_may_lock_again_but_another_may_not():
    def write(folder):
        with writing_folder(folder, "evaluate"):
            write_files(folder, {"a": b"1"})

    with writing_folder(Path("out"), "evaluate"), ThreadPoolExecutor() as threads:
        Path("link").symlink_to("out")
        write(Path("out"))
        with pytest.raises(InputError, match="another run"):
            threads.submit(write, Path("link")).result()


@pytest.mark.parametrize("found", ["results", "sweep", "benchmark"])
def test_another_kind_of_results_is_never_replaced(found):
    folder, own = Path(shutil.copytree(DATA / "formats" / f"{found}-v1", "out")), found.replace("results", "evaluate")
    for kind in {"evaluate", "sweep", "benchmark"} - {own}:
        with pytest.raises(InputError, match=f"results of {own}"), writing_folder(folder, kind, overwrite=True):
            pass
    with writing_folder(folder, own, overwrite=True):
        write_files(folder, {"record.json": json.dumps({"kind": "other"}).encode()})
    with pytest.raises(InputError, match="results of other"), writing_folder(folder, own):
        pass


def test_a_failure_leaves_earlier_files_and_no_new_folder():
    def failing():
        yield b"half"
        raise OSError(28, "No space left on device")

    write_files(Path(), {"a": b"old", "b": lambda path: path.write_text("old")})
    with pytest.raises(OSError, match="No space"):
        write_files(Path(), {"a": [b"n", b"ew"], "b": failing()})
    with pytest.raises(KeyboardInterrupt), writing_file(Path("new/deep/c")) as partial:
        partial.touch()
        raise KeyboardInterrupt
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"a": b"old", "b": b"old"}


def test_a_tables_text_stays_text():
    table = pd.DataFrame({"name": ["=1+1", "b", "-c"], "value": [-1.5, 2, 3]})
    assert rows_csv(table.to_dict("records")) == b"name,value\n'=1+1,-1.5\nb,2.0\n'-c,3.0\n"


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_disk_without_locks_still_has_one_writer(monkeypatch, code):
    def flock(descriptor, operation):
        raise OSError(code, os.strerror(code))

    def write():
        with writing_folder(Path("out"), "evaluate"):
            write_files(Path("out"), {"a": b"1"})

    monkeypatch.setattr("fcntl.flock", flock)
    with writing_folder(Path("out"), "evaluate"), ThreadPoolExecutor() as threads:
        write()
        with pytest.raises(InputError, match="another run"):
            threads.submit(write).result()
    write()
    assert names("out") == ["a"]


@pytest.mark.parametrize("held", ["a.csv", "b.pdf", "c.png", "record.json"])
def test_a_file_open_in_a_viewer_leaves_the_earlier_results_whole(monkeypatch, held):
    old, replace = dict.fromkeys(("a.csv", "b.pdf", "c.png", "record.json"), b"old"), Path.replace

    def as_on_windows(source, target):
        if held in (source.name, target.name):
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    write_files(Path(), old)
    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(InputError, match=f"cannot replace {held}; close"):
        write_files(Path(), dict.fromkeys(("record.json", "new.csv", "a.csv", "b.pdf"), b"new"), obsolete=["c.png"])
    with pytest.raises(InputError, match=held), writing_folder(Path(), "evaluate", old, overwrite=True):
        pytest.fail("the work began")
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == old


def test_a_record_is_never_beside_another_runs_table(monkeypatch):
    def watched(source, target):
        replace(source, target)
        found = {path.name: path.read_bytes() for path in Path().glob("[ar]*")}
        assert "record.json" not in found or found.get("a.csv") == found["record.json"]

    write_files(Path(), {"record.json": b"old", "a.csv": b"old"})
    replace = Path.replace
    monkeypatch.setattr(Path, "replace", watched)
    write_files(Path(), {"record.json": b"new", "a.csv": b"new"})
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"record.json": b"new", "a.csv": b"new"}
