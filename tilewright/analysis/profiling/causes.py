"""What a cycle can be spent on. Each cause belongs to one of four limits."""

from collections.abc import Mapping
from typing import NamedTuple

LIMITS = COMPUTE, BANDWIDTH, BANK_CONFLICTS, WAITING = "compute", "bandwidth", "bank conflicts", "waiting"


class Cause(NamedTuple):
    """`text` is what the cycles go to."""

    limit: str
    text: str


CAUSES: Mapping[str, Cause] = {
    "array": Cause(COMPUTE, "the array's passes"),
    "depthwise": Cause(COMPUTE, "depthwise passes"),
    "weights": Cause(COMPUTE, "changing the array's weights"),
    "drain": Cause(COMPUTE, "draining the sums"),
    "vector": Cause(COMPUTE, "the vector lanes"),
    "load": Cause(BANDWIDTH, "loads on the bus"),
    "store": Cause(BANDWIDTH, "stores on the bus"),
    "banks": Cause(BANK_CONFLICTS, "streams that share a bank"),
    "latency": Cause(WAITING, "the memory's latency"),
    "pipeline": Cause(WAITING, "filling and emptying pipelines"),
    "issue": Cause(WAITING, "fetching and issuing instructions"),
}


def by_limit(causes: Mapping[str, int]) -> dict[str, int]:
    return {limit: sum(n for cause, n in causes.items() if CAUSES[cause].limit == limit) for limit in LIMITS}


def leading_cause(causes: Mapping[str, int]) -> str | None:
    """The greatest cause of the greatest limit, or None without cycles. In a tie, stalls win over work."""
    limits = by_limit(causes)
    spent = [cause for cause in reversed(list(CAUSES)) if causes.get(cause)]
    return max(spent, key=lambda cause: (limits[CAUSES[cause].limit], causes[cause]), default=None)


def limit_of(causes: Mapping[str, int]) -> str | None:
    return CAUSES[cause].limit if (cause := leading_cause(causes)) else None
