"""Tasks on a real Dask cluster."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

import tilewright
from tests.dask_cluster import dask_cluster
from tests.support.worker_tasks import eventually, fail, hang_once, hanging_worker, shouting
from tilewright.isa.errors import InputError
from tilewright.sim.tools import install_prefix
from tilewright.workers import cluster as cluster_module
from tilewright.workers.run import run_tasks
from tilewright.workers.task import Task, perform


def test_a_killed_workers_task_runs_again_and_a_lost_scheduler_is_reported(tmp_path, monkeypatch):
    hangs = [Task("hang", hang_once, {"marker": str(tmp_path / name)}, weight=1) for name in ("one", "two")]
    tasks = [hangs[0], Task("bad", fail, {"kind": "input"}), *(shouting(text, text) for text in "abcd")]
    with ThreadPoolExecutor() as thread, dask_cluster(tmp_path) as cluster:

        def run(tasks, **options):
            return thread.submit(run_tasks, tasks, tmp_path / "out", scheduler=cluster.address, **options)

        running, (pid, _) = run(tasks), hanging_worker(tmp_path / "one")
        victim, survivor = sorted(cluster.workers, key=lambda worker: worker.pid != pid)
        victim.kill()
        hang, bad, *shouts = running.result(120)
        assert (victim.pid, hang.value, bad.error) == (pid, survivor.pid, "cannot use text")
        assert [each.value + (each.kept / "copy.txt").read_text() for each in shouts] == [
            "Aa",
            "Bb",
            "Cc",
            "Dd",
        ]

        again = run(tasks, resume=True).result(120)
        assert [each.name for each in again if not each.reused] == ["bad"]

        monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 1.0)
        running, _ = run(hangs[1:]), hanging_worker(tmp_path / "two")
        cluster.scheduler.kill()
        with pytest.raises(InputError, match="lost the Dask scheduler"):
            running.result(120)


def test_a_scheduler_that_cannot_be_reached_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{deaf.getsockname()[1]}", "tcp://127.0.0.1:port", " "):
            with pytest.raises(InputError, match=r"cannot reach a Dask scheduler|needs an address"):
                run_tasks([shouting("a")], tmp_path / "out", scheduler=address)
    assert not (tmp_path / "out").exists()


def test_a_worker_with_other_code_refuses():
    answer = perform(shouting("a"), "another version")
    assert answer.unfit and "another version of Tilewright" in answer.result.error


@pytest.mark.full
def test_a_regression_survives_a_worker_and_each_builds_once(tmp_path, solo, add_five):
    caches = [tmp_path / f"cache{index}" for index in range(2)]
    for cache in caches:
        cache.mkdir()
        (cache / "tools").symlink_to(install_prefix())
    (programs := tmp_path / "programs").mkdir()
    for number in range(8):
        (programs / f"own{number}.s").write_text(add_five.read_text().replace("imm=5", f"imm={number}"))
    tests = tilewright.regression_tests(
        solo, tiers=["operator"], simulators=["icarus"], add=[programs], select=["own"]
    )
    rtl, journal = tilewright.generate(tmp_path / "rtl", solo)[0], tmp_path / "out" / "journal.jsonl"

    def workers_seen():
        lines = journal.read_text().split("\n")[:-1] if journal.exists() else []
        return {json.loads(line)["worker"] for line in lines}

    variables = [{"TILEWRIGHT_CACHE": str(cache)} for cache in caches]
    with ThreadPoolExecutor() as thread, dask_cluster(tmp_path, variables) as cluster:
        running = thread.submit(
            tilewright.run_regression, tests, journal.parent, rtl=rtl, scheduler=cluster.address
        )
        eventually(lambda: len(workers_seen()) == 2 or running.done())
        assert not running.done(), running.result().summary()
        cluster.workers[0].kill()
        report = running.result(600)
    assert report.counts == {"passed": 8, "failed": 0, "skipped": 0}
    assert [len(list(cache.glob("builds/*/simulation"))) for cache in caches] == [1, 1]
    local = tilewright.run_regression(tests, tmp_path / "local", rtl=rtl, jobs=1)
    assert [test.cycles for test in report.tests] == [test.cycles for test in local.tests]
