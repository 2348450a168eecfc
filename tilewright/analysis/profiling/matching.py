"""Finds a layer again in another run."""

from collections import Counter
from collections.abc import Iterable
from typing import Protocol


class Named(Protocol):
    @property
    def name(self) -> str: ...


def layer_keys(layers: Iterable[Named]) -> list[tuple[str, int]]:
    """Each name, and how often it has come before. Fusion may give the layer another operator."""
    seen: Counter[str] = Counter()
    keys = []
    for layer in layers:
        keys.append((layer.name, seen[layer.name]))
        seen[layer.name] += 1
    return keys
