from contextlib import nullcontext

import pytest

from tilewright.workers import run
from tilewright.workers.task import perform


class InProcess:
    """Does the tasks here, the last first, and remembers their names."""

    def __init__(self):
        self.done = []

    def environment(self):
        return run.LocalPool(1).environment()

    def answers(self, tasks):
        for task in reversed(tasks):
            self.done.append(task.name)
            yield perform(task)


@pytest.fixture
def pool(monkeypatch):
    """Spares a test the start of a worker, and lets it patch what a task calls."""
    pool = InProcess()
    monkeypatch.setattr(run, "_pool", lambda *_: nullcontext(pool))
    return pool
