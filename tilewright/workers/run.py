"""Runs tasks, the heaviest first, and keeps each result as it comes."""

import logging
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from typing import Protocol

from tilewright.isa.errors import InputError
from tilewright.sim.progress import Progress
from tilewright.workers.journal import journal_in
from tilewright.workers.local import LocalPool, usable_cores
from tilewright.workers.task import Answer, Result, Task, Unfit

log = logging.getLogger(__name__)


class Pool(Protocol):
    def environment(self) -> str: ...

    def answers(self, tasks: Sequence[Task]) -> Generator[Answer | None, None, None]: ...


def run_tasks(
    tasks: Sequence[Task],
    folder: Path,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    resume: bool = False,
    describe: Callable[[Result], str] = lambda result: "done" if result.error is None else "ERROR",
) -> list[Result]:
    """A result for each task, in their order, from `jobs` local processes or the cluster of `scheduler`.

    `folder` gets the journal. With `resume`, a result in it stands if the task, Tilewright, its libraries and
    the simulators are unchanged; an error never does. `describe` words a result for the progress lines.
    """
    if repeated := [name for name, count in Counter(task.name for task in tasks).items() if count > 1]:
        raise InputError(f"two tasks are called '{repeated[0]}'")
    keys = {task.name: task.key for task in tasks}
    with _pool(jobs, scheduler) as pool, journal_in(folder) as journal:
        results: dict[str, Result] = {}
        if resume:
            results = journal.reusable({keys[task.name]: task for task in tasks}, pool.environment())
            log.info("Resuming: %d of %d results stand", len(results), len(tasks))
        waiting = sorted((task for task in tasks if task.name not in results), key=lambda task: -task.weight)
        progress = Progress("running", lambda: f"{len(results)} of {len(tasks)} done")
        with closing(pool.answers(waiting)) as answers:
            for answer in answers:
                if answer is None:
                    progress.tick()
                    continue
                if answer.unfit:
                    raise Unfit(answer.result.error)
                name = answer.result.name
                result = results[name] = journal.add(keys[name], answer)
                shown = "".join(c if c.isprintable() else "?" for c in name)
                log.info(
                    "[%d/%d] %s: %s (%.1f s)",
                    len(results),
                    len(tasks),
                    shown,
                    describe(result),
                    result.seconds,
                )
    return [results[task.name] for task in tasks]


def _pool(jobs: int | None, scheduler: str | None) -> AbstractContextManager[Pool]:
    if jobs is not None and scheduler is not None:
        raise InputError("--jobs is for local cores; with --scheduler, the cluster decides")
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be at least 1, not {jobs}")
    if scheduler is None:
        return nullcontext(LocalPool(jobs or usable_cores()))
    from tilewright.workers.cluster import cluster_at

    return cluster_at(scheduler)
