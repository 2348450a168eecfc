"""What a test does, as data that can be sent to a worker."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Tier = Literal["operator", "network", "scenario"]
TIERS: tuple[Tier, ...] = ("operator", "network", "scenario")


@dataclass(frozen=True)
class Step:
    """Verifies the file `source`, on the file `inputs`, on the last step's outputs, or on random inputs."""

    source: str
    inputs: str | None = None
    chained: bool = False


@dataclass(frozen=True)
class Recipe:
    """Steps on one running machine. `answer` is what the last one's first output must hold."""

    steps: tuple[Step, ...]
    allow_host: bool = False
    answer: tuple[int, ...] | None = None
    dims: Mapping[str, int] = field(default_factory=dict)
    dtype: str | None = None
    signature: str | None = None


@dataclass(frozen=True)
class Workload:
    """A recipe with its files. `skipped` says why it cannot run, and `own` that the user added it."""

    tier: Tier
    title: str
    recipe: Recipe
    files: Mapping[str, bytes]
    skipped: str | None = None
    own: bool = False

    @property
    def name(self) -> str:
        return f"{self.tier}/{self.title}"
