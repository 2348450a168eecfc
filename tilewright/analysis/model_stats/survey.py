"""`stats`: a set of models against a set of machines."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tilewright.analysis.model_stats.declared import declared_layers
from tilewright.analysis.model_stats.files import model_files, own_dims, require_model
from tilewright.analysis.model_stats.report import ModelStats, StatsReport
from tilewright.analysis.model_stats.verdicts import judge
from tilewright.compiler.frontends.edits import WAYS_ROUND
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.spec.loader import load_machine
from tilewright.machines.choice import Choice, machines_of
from tilewright.sim.progress import Progress
from tilewright.sources import loading

File = str | os.PathLike[str]


def stats(
    models: File | Iterable[File],
    machines: Choice | Sequence[Choice] | None = None,
    *,
    settings: Sequence[str] = (),
    spec: str | Path | None = None,
    dims: Mapping[str, int] | None = None,
    dtype: str | None = None,
    signature: str | None = None,
    keep_going: bool = False,
) -> StatsReport:
    """Counts the operators, MACs and bytes of files and folders, and what `machines` leave to the host.

    By default those are all generations. Each of `dims`, and `signature`, is for the models that have it. A
    file that cannot be read raises `InputError`; with `keep_going` it is among the report's `errors`, unless
    all are.
    """
    paths = model_files(map(Path, [models] if isinstance(models, str | os.PathLike) else models))
    chosen = machines_of(machines, settings, spec)
    if dtype is not None:
        # Refuses a wrong dtype once, not for each file; it reads no model.
        loading.bind(min(paths, key=_is_pto), dtype=dtype)
    signatures = loading.own_signatures(paths, signature)
    found: list[ModelStats] = []
    errors: dict[Path, str] = {}
    unused = dict(dims or {})
    progress = Progress("stats", lambda: f"{len(found) + len(errors)} of {len(paths)} files")
    for path in paths:
        progress.tick()
        try:
            require_model(path)
            bound = own_dims(path, dims or {})
            unused = {name: size for name, size in unused.items() if name not in bound}
            found.append(
                _model_stats(path, chosen, bound, None if _is_pto(path) else dtype, signatures.get(path))
            )
        except InputError as error:
            errors[path] = str(error) if str(path) in str(error) else f"{path}: {error}"
    if errors and not (keep_going and found):
        raise InputError("\n".join(errors.values()))
    if unused and not errors:
        raise InputError(f"--dim: no model has the dimension {', '.join(map(repr, unused))}")
    return StatsReport(tuple(found), tuple(chosen), errors)


def _is_pto(path: Path) -> bool:
    return path.suffix.lower() == ".pto"


def _model_stats(
    path: Path,
    machines: Mapping[str, Machine],
    dims: Mapping[str, int],
    dtype: str | None,
    signature: str | None,
) -> ModelStats:
    """The host's MACs are not counted, so the layers are those of the machine that leaves it least."""
    verdicts = {name: judge(path, machine, dims, dtype, signature) for name, machine in machines.items()}
    read = {name: verdict for name, verdict in verdicts.items() if verdict.layers or verdict.ok}
    if not read:
        with_floats = load_machine(settings=["float=true"])
        verdict = judge(path, with_floats, dims, dtype, signature)
        if WAYS_ROUND in (verdict.reason or ""):
            return ModelStats(path, "file", declared_layers(path, dims, signature), verdicts)
        if not (verdict.layers or verdict.ok):
            own = (found.reason for name, found in verdicts.items() if machines[name].arch.floats)
            raise InputError(next(own, verdict.reason))
        read = {with_floats.arch.name: verdict}
    best = min(read, key=lambda name: (not read[name].ok, len(read[name].host_layers)))
    return ModelStats(path, best, read[best].layers, verdicts)
