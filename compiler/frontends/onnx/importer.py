"""Turns an `.onnx` file into a function of primitives."""

import logging
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import numpy as np

from tilewright.compiler.frontends.groups.graph import Graph
from tilewright.compiler.frontends.imported import Imported
from tilewright.compiler.frontends.onnx import registry
from tilewright.compiler.frontends.onnx.dimensions import Shapes, contradictions
from tilewright.compiler.frontends.onnx.folding import build_graph
from tilewright.compiler.frontends.onnx.masks import saturate_masks
from tilewright.compiler.frontends.onnx.node import Target
from tilewright.compiler.frontends.onnx.reader import read_model
from tilewright.compiler.frontends.onnx.simplifying import drop_identities
from tilewright.compiler.frontends.onnx.spans import input_spans
from tilewright.compiler.frontends.onnx.translator import (
    Translator,
)
from tilewright.compiler.options import Options
from tilewright.compiler.refusals import Malformed, Unrunnable
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine

log = logging.getLogger(__name__)


def import_onnx(
    path: str | PathLike[str],
    machine: Machine,
    options: Options | None = None,
    *,
    dtype: str = "f16",
    dims: Mapping[str, int] | None = None,
    shapes: Shapes | None = None,
    allow_host: bool = True,
) -> Imported:
    """`shapes` gives those of the inputs' arrays. Raises one `InputError` that names each layer at fault."""
    try:
        model = read_model(Path(path))
        graph = build_graph(model, Path(path).parent, dims, shapes)
        if found := contradictions(model.graph, graph.tensors):
            more = f"; {len(found) - 1} more differ too" * (len(found) > 1)
            log.warning("warning: %s: %s%s", path, found[0], more)
        del model
        return import_graph(graph, Target(machine, options or Options(), dtype), allow_host=allow_host)
    except Malformed as error:
        raise InputError(f"{path}: not a valid ONNX model: {error}") from error
    except Unrunnable as error:
        raise InputError(f"{path}: {error}") from error


def import_graph(graph: Graph, target: Target, *, allow_host: bool = True) -> Imported:
    graph = drop_identities(graph)
    spans = input_spans(graph)
    graph, notes = saturate_masks(graph) if target.dtype == "f16" else (graph, [])
    original = graph
    with np.errstate(all="ignore"):
        for rewrite in registry.rewrites():
            graph = rewrite.apply(graph, target)
        translator = Translator(graph, original, target, allow_host)
        function = translator.run()
    return Imported(function, (*notes, *translator.builder.notes), spans)
