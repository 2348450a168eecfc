"""Runs a model of `network_models` on the golden model, against ONNX Runtime."""

import numpy as np

import tilewright
from tilewright.compiler.frontends.onnx.importer import import_onnx
from tilewright.compiler.options import Options


def assert_agrees(net, path, machine, tolerance=4e-3, **options):
    """Each output is within `tolerance` of the largest expected magnitude, and the host does nothing."""
    report = tilewright.run(path, machine, inputs=net.feeds, **options)
    assert (report.fault, report.host_ops) == (None, [])
    for ours, theirs in zip(report.outputs.values(), net.expected(path), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        bound = tolerance * np.abs(theirs).max() if theirs.dtype.kind == "f" else 0
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=bound, equal_nan=False)
    return report


def fusions(path, machine, disable=()):
    """What the compile report says of each."""
    notes = import_onnx(path, machine, Options.without(disable)).notes
    return [note.text for note in notes if note.kind == "fusion"]
