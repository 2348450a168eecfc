"""Makes a failing case as small as it can while it still fails in the same way."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from tilewright.report import Mismatch
from tilewright.sim.progress import Progress
from tilewright.verification.fuzz.case import Case

MOST_TRIES = 500


class Failing(NamedTuple):
    case: Case
    mismatch: Mismatch


def same_kind(first: Mismatch, second: Mismatch | None) -> bool:
    """A candidate that shrinking has made invalid fails between other parties, and so does not count."""
    return second is not None and (first.reference, first.subject) == (second.reference, second.subject)


def shrink(start: Failing, check: Callable[[Case], Mismatch | None]) -> list[Failing]:
    """Ever smaller failing cases, from `start` on, found in at most `MOST_TRIES` tries."""
    trail, tries, passed = [start], 0, 0
    progress = Progress("shrinking", lambda: f"{len(trail) - 1} steps in {tries} tries")
    while tries < MOST_TRIES:
        # The candidates that passed just now mostly would again, so they wait for the next round.
        resumed = passed > 0
        for candidate in islice(trail[-1].case.smaller(), passed, passed + MOST_TRIES - tries):
            tries += 1
            progress.tick()
            if (mismatch := check(candidate)) and same_kind(start.mismatch, mismatch):
                trail.append(Failing(candidate, mismatch))
                break
            passed += 1
        else:
            if not resumed:
                break
            passed = 0
    return trail
