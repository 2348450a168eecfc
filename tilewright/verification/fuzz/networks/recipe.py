"""A random network as a list of seeded layers, from which it can be built again with parts left out."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

from tilewright.verification.fuzz.networks.draw import CHANNELS, Draw
from tilewright.verification.fuzz.networks.tflite_graph import TfliteGraph

#: The most elements of a tensor: mostly few, and in a large network enough that it must be tiled.
SMALL, LARGE = 4000, 40_000
_ATTEMPTS_PER_LAYER = 50


class Graph(Protocol):
    """Value 0 is the input, and each layer adds one."""

    kinds: list[str]

    def shape(self, value: int) -> tuple[int, ...]: ...

    def add(self, kind: str, source: int, seed: int) -> bool:
        """Whether that layer suits the value `source`. If not, nothing has changed."""

    def content(self) -> bytes:
        """The model's file, whose outputs include all that no layer reads."""


@dataclass(frozen=True)
class Layer:
    kind: str
    source: int
    seed: int


@dataclass(frozen=True)
class Recipe:
    """`suffix` names the file's format, and `dtype` and `shape` are the first input's."""

    suffix: str
    dtype: str
    shape: tuple[int, ...]
    seed: int
    room: int = SMALL
    widest: int = CHANNELS[-1]
    layers: tuple[Layer, ...] = ()

    def start(self) -> Graph:
        if self.suffix == ".onnx":
            from tilewright.verification.fuzz.networks.onnx_graph import OnnxGraph

            return OnnxGraph(self.dtype, self.shape, self.seed, self.room, self.widest)
        return TfliteGraph(self.dtype, self.shape, self.seed, self.room, self.widest)

    def graph(self) -> Graph | None:
        """None if a layer does not suit its source, as may be after shrinking."""
        graph = self.start()
        return graph if all(graph.add(step.kind, step.source, step.seed) for step in self.layers) else None

    def content(self) -> bytes:
        graph = self.graph()
        assert graph
        return graph.content()

    def smaller(self) -> Iterator["Recipe"]:
        """Those that can be built, and differ from this one."""
        content = self.content()
        for recipe in dict.fromkeys(self._candidates()):
            if recipe.layers and (graph := recipe.graph()) and graph.content() != content:
                yield recipe

    def _candidates(self) -> Iterator["Recipe"]:
        graph, count = self.graph(), len(self.layers)
        assert graph
        for at, layer in enumerate(self.layers if count > 1 else ()):
            yield replace(self, shape=graph.shape(layer.source), layers=(replace(layer, source=0),))
            yield replace(self, layers=self.layers[: at + 1]) if at + 1 < count else self
        for at in reversed(range(count)):
            yield self._without(at)
        yield replace(self._without(0), shape=graph.shape(1) or (1,))
        for axis, size in enumerate(self.shape):
            for less in (1, (size + 1) // 2, max(size - 1, 1)):
                yield replace(self, shape=(*self.shape[:axis], less, *self.shape[axis + 1 :]))
        yield from (replace(self, widest=less) for less in CHANNELS if less < self.widest)

    def _without(self, at: int) -> "Recipe":
        """Whatever read that layer's result reads its source."""
        renumbered = [*range(at + 1), self.layers[at].source, *range(at + 1, len(self.layers))]
        others = self.layers[:at] + self.layers[at + 1 :]
        return replace(self, layers=tuple(replace(each, source=renumbered[each.source]) for each in others))


def random_recipe(
    seed: int,
    dtype: str,
    layers: int,
    *,
    suffix: str = ".tflite",
    room: int = SMALL,
    without: Collection[str] = (),
) -> Recipe:
    """Most layers read the one before, and the others start a branch."""
    draw = Draw([seed, 2], room)
    recipe = Recipe(suffix, dtype, _input_shape(draw), seed, room)
    graph, kept = recipe.start(), list[Layer]()
    for _ in range(layers * _ATTEMPTS_PER_LAYER):
        source = len(kept) if draw.chance(0.75) else draw.number(0, len(kept))
        layer = Layer(
            draw.choice([kind for kind in graph.kinds if kind not in without]),
            source,
            draw.number(0, 1 << 31),
        )
        if len(kept) < layers and graph.add(layer.kind, layer.source, layer.seed):
            kept.append(layer)
    return replace(recipe, layers=tuple(kept))


def random_model(seed: int, *, dtype: str = "i8", state: bool = True) -> bytes:
    """A small `.tflite` file of one to four layers."""
    return random_recipe(
        seed, dtype, 1 + seed % 4, without=() if state else ("recurrent_layer", "history")
    ).content()


def _input_shape(draw: Draw) -> tuple[int, ...]:
    sizes = (1, 2, 3, 4, 5, 6, 7, 8, 11) if draw.room <= SMALL else range(13, 65)
    while True:
        shape = (draw.choice((1, 1, 1, 2, 3)), *draw.pair(sizes), draw.channels())
        if math.prod(shape) < draw.room:
            return shape[draw.choice((0, 0, 0, 0, 0, 0, 0, 1, 2, 3)) :]
