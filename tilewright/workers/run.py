"""Runs tasks, the heaviest first, and keeps each result as it comes."""

import logging
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Protocol

from tilewright.isa.errors import InputError
from tilewright.sim.progress import Progress
from tilewright.workers.journal import Journal, journal_in
from tilewright.workers.local import LocalPool, usable_cores
from tilewright.workers.task import Answer, Result, Task, Unfit

log = logging.getLogger(__name__)


class Pool(Protocol):
    def environment(self) -> str: ...

    def answers(self, tasks: Sequence[Task]) -> Generator[Answer | None, None, None]: ...


def _plainly(result: Result) -> str:
    return "done" if result.error is None else "ERROR"


class Workers:
    """Takes one batch of tasks after another, so that a batch may depend on the results before it."""

    def __init__(self, pool: Pool, journal: Journal, resume: bool) -> None:
        self._pool, self._journal = pool, journal
        self._environment = pool.environment() if resume else None
        self._done = 0

    def run(
        self, tasks: Sequence[Task], describe: Callable[[Result], str] = _plainly, to_follow: int = 0
    ) -> list[Result]:
        """A result for each task, in their order. The progress lines count on `to_follow` more tasks."""
        if repeated := [name for name, count in Counter(task.name for task in tasks).items() if count > 1]:
            raise InputError(f"two tasks are called '{repeated[0]}'")
        keys = {task.name: task.key for task in tasks}
        results: dict[str, Result] = {}
        if self._environment is not None and tasks:
            results = self._journal.reusable({keys[task.name]: task for task in tasks}, self._environment)
            log.info("Resuming: %d of %d results stand", len(results), len(tasks))
        total = self._done + len(tasks) + to_follow
        self._done += len(results)
        waiting = sorted((task for task in tasks if task.name not in results), key=lambda task: -task.weight)
        progress = Progress("running", lambda: f"{self._done} of {total} done")
        with closing(self._pool.answers(waiting)) as answers:
            for answer in answers:
                if answer is None:
                    progress.tick()
                    continue
                if answer.unfit:
                    raise Unfit(answer.result.error)
                name = answer.result.name
                result = results[name] = self._journal.add(keys[name], answer)
                self._done += 1
                shown = "".join(c if c.isprintable() else "?" for c in f"{name}: {describe(result)}")
                log.info("[%d/%d] %s (%.1f s)", self._done, total, shown, result.seconds)
        return [results[task.name] for task in tasks]


@contextmanager
def workers_for(
    folder: Path, *, jobs: int | None = None, scheduler: str | None = None, resume: bool = False
) -> Iterator[Workers]:
    """`jobs` local processes, or the cluster of `scheduler`.

    `folder` gets the journal. With `resume`, a result in it stands if the task, Tilewright, its libraries and
    the simulators are unchanged; an error never does.
    """
    with _pool(jobs, scheduler) as pool, journal_in(folder) as journal:
        yield Workers(pool, journal, resume)


def run_tasks(
    tasks: Sequence[Task],
    folder: Path,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    resume: bool = False,
    describe: Callable[[Result], str] = _plainly,
) -> list[Result]:
    """Runs a single batch. `describe` words a result for the progress lines."""
    with workers_for(folder, jobs=jobs, scheduler=scheduler, resume=resume) as workers:
        return workers.run(tasks, describe)


def _pool(jobs: int | None, scheduler: str | None) -> AbstractContextManager[Pool]:
    if jobs is not None and scheduler is not None:
        raise InputError("--jobs is for local cores; with --scheduler, the cluster decides")
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be at least 1, not {jobs}")
    if scheduler is None:
        return closing(LocalPool(jobs or usable_cores()))
    from tilewright.workers.cluster import cluster_at

    return cluster_at(scheduler)
