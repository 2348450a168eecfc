import json
import os
import subprocess
import sys

import numpy as np
import pytest

import tilewright
from tests.support.checked_models import float_network, qdq_network
from tests.support.paths import ROOT
from tilewright.isa.binary import twx
from tilewright.isa.spec.loader import DEFAULT_SPEC
from tilewright.verification.fuzz.networks.builder import ModelBuilder


@pytest.fixture(scope="package")
def originals(tmp_path_factory, tiny, g2):
    """A sound file of each kind, with the name of its reader."""
    folder, builder = tmp_path_factory.mktemp("originals"), ModelBuilder()
    x = builder.input((1, 4, 4, 2)).conv(3)
    (model := folder / "a.tflite").write_bytes(builder.build(x.add(x).max_pool().reshape((1, -1)).dense(4)))
    (folder / "own.twx").write_bytes(twx.dumps(tilewright.compile(model, tiny)))
    (folder / "other.twx").write_bytes(twx.dumps(tilewright.compile(model, g2, embed_pto=True)))
    array = np.arange(24, dtype=np.float32).reshape(4, 6)
    np.save(folder / "x.npy", array)
    np.savez_compressed(folder / "x.npz", x=array)
    (folder / "arch.yaml").write_text(
        "version: 1\nextends: g1\narray: {rows: 4, cols: 8}\nsram:\n  kib: 64\n"
    )
    return {
        "tflite": ("program", model),
        "float onnx": ("program", float_network(folder / "float.onnx")),
        "int8 onnx": ("program", qdq_network(folder / "int8.onnx")),
        "twx": ("program", folder / "own.twx"),
        "twx with PTO": ("program", folder / "other.twx"),
        "npy": ("inputs", folder / "x.npy"),
        "npz": ("inputs", folder / "x.npz"),
        "calibration": ("calibration", folder / "x.npz"),
        "spec": ("spec", DEFAULT_SPEC),
        "overlay": ("spec", ROOT / "examples/overlays/prelu.yaml"),
        "architecture": ("arch", folder / "arch.yaml"),
        "board": ("board", ROOT / "fpga/board/ulx3s-85f.yaml"),
    }


@pytest.fixture(scope="package")
def read_capped(originals):
    """What comes of reading a file under the caps of `capped.py`."""
    # Each thread of the BLAS would reserve address space.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command, pipe = [sys.executable, "-m", "tests.damaged.capped"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=ROOT, env=env) as server:

        def read(reader, path):
            print(reader, path, file=server.stdin, flush=True)
            answers.append(json.loads(server.stdout.readline()))
            return answers[-1]

        answers = []
        for reader, path in originals.values():
            assert read(f"+{reader}", path) == ["accepted", ""]
        answers.clear()
        yield read
    seconds, kib = (max((answer[key] for answer in answers), default=0) for key in ("seconds", "kib"))
    print(f"\n{len(answers)} files took at most {seconds:.2f} CPU s and {kib >> 10} MiB")
