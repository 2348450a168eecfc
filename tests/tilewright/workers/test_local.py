"""Tasks on local cores, and their journal."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.support.worker_tasks import die, fail, hanging_worker, shout, shouting
from tilewright.isa.errors import InputError
from tilewright.isa.spec.loader import load_machine
from tilewright.workers.journal import NAME, journal_in
from tilewright.workers.run import run_tasks, workers_for
from tilewright.workers.task import Answer, Result, Task

INTERRUPTED = """
import signal, sys
from pathlib import Path
from tests.support.worker_tasks import *
from tilewright.workers.run import run_tasks, workers_for
signal.signal(signal.SIGINT, signal.default_int_handler)
hang = Task("hang", hang_once, {"marker": sys.argv[2]}, weight=1)
tasks = [shouting("first", weight=2), hang, shouting("last")]
try:
    results = run_tasks(tasks, Path(sys.argv[1]), jobs=1, resume=True)
except KeyboardInterrupt:
    sys.exit(130)
print(*(result.name for result in results if result.reused and result.kept.is_dir()))
"""


def journalled(folder):
    return [json.loads(line)["name"] for line in (folder / NAME).read_text().splitlines()]


def test_the_heaviest_starts_first_and_no_failure_is_fatal(tmp_path):
    tasks = [
        shouting("../light", "x", times=2),
        Task("bug", fail, {"kind": "bug"}, weight=3),
        Task("input", fail, {"kind": "input"}, weight=2),
        Task("dies once", die, {"once": str(tmp_path / "died")}, weight=1),
        Task("always dies", die, weight=4),
    ]
    light, bug, bad_input, once, always = run_tasks(tasks, tmp_path, jobs=1)
    assert journalled(tmp_path) == ["always dies", "bug", "input", "dies once", "../light"]
    assert (light.value, (light.kept / "copy.txt").read_text()) == ("XX", "x")
    assert light.kept.parent == tmp_path / "kept"
    assert bug.error.startswith("KeyError: 'cannot use text'\nTraceback")
    assert (bad_input.error, once.value) == ("cannot use text", "survived")
    assert always.error.startswith("3 workers died")


def test_a_worker_lasts_from_batch_to_batch_and_no_longer(tmp_path):
    with workers_for(tmp_path, jobs=1) as workers:
        (first,) = workers.run([shouting("first")])
        (second,) = workers.run([shouting("second", first.value, times=2)])
    assert (second.value, second.worker) == ("AA", first.worker)
    with pytest.raises(ProcessLookupError):
        os.kill(int(first.worker.rpartition(":")[2]), 0)


def test_a_task_can_end_the_run(tmp_path):
    with pytest.raises(InputError, match="cannot use text"):
        run_tasks([Task("unfit", fail, {"kind": "unfit"}, weight=1), shouting("never")], tmp_path, jobs=1)
    assert not (tmp_path / NAME).exists()


def test_ctrl_c_leaves_nothing_behind_and_the_run_resumes(tmp_path, pytestconfig):
    command = [sys.executable, "-c", INTERRUPTED, tmp_path / "out", tmp_path / "marker"]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, stderr=subprocess.PIPE) as client:
        try:
            pid, folder = hanging_worker(tmp_path / "marker")
        finally:
            client.send_signal(signal.SIGINT)
        assert (client.wait(60), client.stderr.read()) == (130, b"")
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    assert not folder.parent.exists()
    assert subprocess.check_output(command, cwd=pytestconfig.rootpath, timeout=120) == b"first\n"
    assert journalled(tmp_path / "out") == ["first", "hang", "last"]


def test_the_key_changes_with_all_that_a_task_carries(g1, g2, tmp_path):
    overlays = []
    for index, pattern in enumerate(("sub(max(a, b), min(a, b))", "sub(max(b, a), min(a, b))")):
        spec = tmp_path / f"{index}.yaml"
        spec.write_text(
            f"version: 1\ninstructions:\n  vfar:\n    doc: Far.\n    lane: a - b\n    replaces: {pattern}"
        )
        overlays.append(load_machine("g1", spec=spec))
    task = shouting("one")
    others = [shouting("two"), shouting("one", "b"), shouting("one", times=2), replace(task, function=fail)]
    others += [Task("one", shout, {"machine": machine}) for machine in (g1, g2, *overlays)]
    assert len({each.key for each in (task, *others)}) == 9
    assert task.key == shouting("one", weight=5).key


def test_only_a_whole_and_current_result_is_reused(tmp_path):
    names = ("good", "error", "elsewhere", "lost file", "newer", "torn", "after")
    tasks = {name: shouting(name) for name in names}
    path = tmp_path / NAME
    with journal_in(tmp_path) as journal:

        def add(name, error=None, environment="here"):
            return journal.add(name, Answer(Result(name, 1, error), {"file": b""}, environment))

        add("newer")
        path.write_bytes(path.read_bytes().replace(b'"version": 1', b'"version": 2') + b"[]\n\xff\n\n")
        add("good"), add("error"), add("error", "it raised"), add("elsewhere", environment="there")
        (add("lost file").kept / "file").unlink()
        add("torn")
        path.write_bytes(path.read_bytes()[:-9])
        assert set(journal.reusable(tasks, "here")) == {"good"}
        add("after")
        assert set(journal.reusable(tasks, "here")) == {"good", "after"}
        assert journal.reusable({"another key": tasks["good"]}, "here") == {}


def test_mistakes_are_refused(tmp_path):
    with pytest.raises(InputError, match="two tasks are called 'a'"):
        run_tasks([shouting("a"), shouting("a")], tmp_path)
    with pytest.raises(InputError, match="--jobs is for local cores"):
        run_tasks([], tmp_path, jobs=2, scheduler="")
    with journal_in(tmp_path), pytest.raises(InputError, match="another run is using"):
        run_tasks([], tmp_path)
