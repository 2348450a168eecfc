"""`evaluate`: a classifier's accuracy, beside that of a reference."""

import io
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tilewright.isa.binary import twx
from tilewright.isa.binary.program import Program, TensorInfo
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.numbers import ceil_div
from tilewright.isa.resources import temporary_folder
from tilewright.isa.spec.loader import load_machine
from tilewright.quantization import runtimes
from tilewright.quantization.datasets import Data, Labelled, read_dataset
from tilewright.runtime.images import Picture, Preprocessing
from tilewright.runtime.samples import Port, Sample
from tilewright.runtime.tensors import labels, npz_bytes
from tilewright.session import Session
from tilewright.sim.progress import Progress
from tilewright.sources import loading
from tilewright.workers.local import usable_cores
from tilewright.workers.run import run_tasks
from tilewright.workers.task import Task

if TYPE_CHECKING:
    from tilewright.fpga.board.description import Board

#: Fewer samples do not pay for starting a worker, and more make progress rare.
_FEWEST, _MOST = 16, 500


@dataclass(frozen=True)
class Difference:
    """`sample` is an image's path, or a position in the arrays."""

    sample: str | int
    label: int
    predicted: int
    reference: int


@dataclass(frozen=True)
class Evaluation:
    """The accuracies run from 0 to 1."""

    on: str
    samples: int
    top1: float
    reference_top1: float | None = None
    differing: tuple[Difference, ...] = ()

    def to_json(self) -> dict[str, Any]:
        own = {"on": self.on, "samples": self.samples, "top1": self.top1}
        compared = {"reference_top1": self.reference_top1, "differing": list(map(asdict, self.differing))}
        return own if self.reference_top1 is None else own | compared


def evaluate(
    model: "loading.Source",
    data: Data,
    machine: Machine | None = None,
    *,
    reference: str | os.PathLike[str] | None = None,
    on: str = "golden",
    count: int | None = None,
    jobs: int | None = None,
    preprocessing: Preprocessing | None = None,
    dims: Mapping[str, int] | None = None,
    dtype: str | None = None,
    port: str | None = None,
    board: "Board | None" = None,
) -> Evaluation:
    """The first output has a score for each class, or is the class. Each sample starts from the first state.

    `reference` runs under ONNX Runtime or LiteRT. `count` takes so many of the samples, evenly spread.
    """
    if on == "cycle":
        raise InputError("the cycle model computes no outputs; use --on golden")
    if count is not None and count < 1:
        raise InputError(f"--count must be at least 1, not {count}")
    machine = machine or load_machine()

    def compiled(first: Sample | None) -> tuple["loading.Bound", Program]:
        bound = loading.bind(model, dims, first, dtype, machine)
        return bound, loading.load_program(bound, machine)

    # The samples bind an ONNX model's open sizes.
    ready = None if _is_onnx(model) else compiled(None)
    ports = list(map(_port, ready[1].inputs)) if ready else runtimes.onnx_ports(Path(str(model)))
    samples = read_dataset(data, ports, preprocessing)
    if count and count < len(samples):
        samples = [samples[at * len(samples) // count] for at in range(count)]
    bound, program = ready or compiled(_arrays(samples[0].inputs, ports))
    _check_labels(samples, program)
    theirs = _by_reference(Path(reference), program.inputs, samples) if reference else None
    workers = (
        1 if on in ("board", "pto") or port or board else min(jobs or usable_cores(), len(samples) // _FEWEST)
    )
    if workers > 1:
        ours = _by_workers(program, machine, on, samples, workers)
    else:
        with Session(bound if on == "pto" else program, machine, on=on, port=port, board=board) as session:
            ours = _classes(session, samples)
    truth = np.array([sample.label for sample in samples])
    if theirs is None:
        return Evaluation(on, len(samples), float(np.mean(truth == ours)))
    differing = (
        Difference(s.name, s.label, a, b) for s, a, b in zip(samples, ours, theirs, strict=True) if a != b
    )
    return Evaluation(
        on, len(samples), float(np.mean(truth == ours)), float(np.mean(truth == theirs)), tuple(differing)
    )


def _is_onnx(model: object) -> bool:
    return isinstance(model, str | os.PathLike) and Path(model).suffix.lower() == ".onnx"


def _port(tensor: TensorInfo) -> Port:
    return Port(labels([tensor])[0], tensor.shape, DTYPES[tensor.dtype], tensor.alias, bool(tensor.encoding))


def _arrays(inputs: Sample | Picture, ports: Sequence[Port]) -> Sample:
    if not isinstance(inputs, Picture):
        return inputs
    return {ports[0].name: inputs.preprocessing.read(inputs.path, ports[0].shape or (), ports[0].dtype)}


def _check_labels(samples: Sequence[Labelled], program: Program) -> None:
    if not program.outputs:
        raise InputError("the program has no output to take a class from")
    scores = np.empty(program.outputs[0].shape, DTYPES[program.outputs[0].dtype])
    if _is_class(scores):
        return
    if scores.size < 2 or scores.size != max(scores.shape):
        raise InputError(
            f"the first output has the shape {scores.shape}, which is not one score for each class"
        )
    if bad := next((sample for sample in samples if not 0 <= sample.label < scores.size), None):
        raise InputError(
            f"sample {bad.name} has the label {bad.label}, but the model's classes are 0 to {scores.size - 1}"
        )


def _is_class(output: Array) -> bool:
    return output.size == 1 and output.dtype.kind in "iu" and output.itemsize > 2


def _each(what: str, samples: Sequence[Labelled], run: Callable[[Labelled], Array]) -> list[int]:
    classes: list[int] = []
    progress = Progress(what, lambda: f"{len(classes):,} of {len(samples):,} samples")
    for sample in samples:
        output = run(sample)
        classes.append(int(output.item() if _is_class(output) else output.argmax()))
        progress.tick()
    return classes


def _classes(session: Session, samples: Sequence[Labelled]) -> list[int]:
    def run(sample: Labelled) -> Array:
        session.reset()
        report = session.run(sample.inputs)
        if report.fault:
            raise InputError(f"sample {sample.name}: {report.fault}")
        return next(iter(report.outputs.values()))

    return _each("evaluating", samples, run)


def _by_workers(
    program: Program, machine: Machine, on: str, samples: Sequence[Labelled], workers: int
) -> list[int]:
    size, content, tasks = min(ceil_div(len(samples), workers), _MOST), twx.dumps(program), []
    for first in range(0, len(samples), size):
        batch = samples[first : first + size]
        arrays = [sample.inputs for sample in batch if not isinstance(sample.inputs, Picture)]
        stacked = {name: np.stack([each[name] for each in arrays]) for name in (arrays[0] if arrays else ())}
        pictures = [sample.inputs for sample in batch if isinstance(sample.inputs, Picture)]
        arguments = {
            "machine": machine,
            "on": on,
            "content": content,
            "names": [sample.name for sample in batch],
            "arrays": npz_bytes(stacked),
            "images": [str(picture.path) for picture in pictures],
            "preprocessing": pictures[0].preprocessing if pictures else None,
        }
        tasks.append(Task(f"samples {first} to {first + len(batch) - 1}", _batch, arguments))
    with temporary_folder("evaluate") as folder:
        results = run_tasks(tasks, folder, jobs=workers)
    if error := next((result.error for result in results if result.error), None):
        raise InputError(error)
    return [found for result in results for found in result.value]


def _batch(
    folder: Path,
    machine: Machine,
    on: str,
    content: bytes,
    names: Sequence[str | int],
    arrays: bytes,
    images: Sequence[str],
    preprocessing: Preprocessing,
) -> list[int]:
    (path := folder / "model.twx").write_bytes(content)
    stacked = dict(np.load(io.BytesIO(arrays))) if not images else {}
    samples = [
        Labelled(
            name,
            Picture(Path(images[at]), preprocessing)
            if images
            else {key: x[at] for key, x in stacked.items()},
            0,
        )
        for at, name in enumerate(names)
    ]
    with Session(path, machine, on=on) as session:
        return _classes(session, samples)


def _by_reference(path: Path, ours: Sequence[TensorInfo], samples: Sequence[Labelled]) -> list[int]:
    """Its inputs are ours, in order. Where only one of the two is quantised, that one's scale converts."""
    with runtimes.opened(path) as (ports, run):
        if len(ports) != len(ours):
            raise InputError(f"{path} has {len(ports)} input(s), but the model has {len(ours)}")

        def converted(x: Array, own: TensorInfo, port: Port) -> Array:
            if own.encoding and x.dtype.kind != "f" and port.dtype.kind == "f":
                return np.asarray((x.astype(np.float32) - own.encoding[1]) * own.encoding[0], port.dtype)
            return x

        def result(sample: Labelled) -> Array:
            arrays = _arrays(sample.inputs, ports).values()
            return run([converted(*each) for each in zip(arrays, ours, ports, strict=True)])

        return _each("running the reference", samples, result)
