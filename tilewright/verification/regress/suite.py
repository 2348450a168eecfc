"""Which tests there are, and which of them are chosen."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from tilewright.files import File, read_bytes
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.sim.tools import SIMULATORS
from tilewright.sources import loading
from tilewright.verification.regress.baseline import packaged_baseline
from tilewright.verification.regress.recipe import TIERS, Recipe, Step, Tier, Workload
from tilewright.verification.regress.scenarios import DEMO, scenarios
from tilewright.verification.regress.workloads import NETWORKS, OPERATORS

#: Icarus is given no longer test than this, unless it is selected by name.
ICARUS_CYCLES = 100_000
_ICARUS_SLOWDOWN = 100
#: Compiling, the oracle and the golden model take about as long for each step as this many cycles do.
_STEP_CYCLES = 10_000


@dataclass(frozen=True)
class Entry:
    """One test: a workload on a machine under a simulator. `spec` is the machine's, for a reproducer."""

    machine: Machine
    simulator: str
    workload: Workload
    skipped: str | None = None
    spec: Path | None = None

    @property
    def name(self) -> str:
        return f"{self.machine.arch.name}/{self.simulator}/{self.workload.name}"

    @property
    def expected_cycles(self) -> int:
        baseline, name = packaged_baseline(), self.workload.name
        return baseline.cycles(self.machine, name) or baseline.most_cycles(name) or 0

    @property
    def weight(self) -> int:
        """A guess at how long it takes. Nothing is known of the user's own files, so they start first."""
        own = sum(map(len, self.workload.files.values())) + 10**7 if self.workload.own else 0
        simulated = self.expected_cycles * (_ICARUS_SLOWDOWN if self.simulator == "icarus" else 1)
        return own + simulated + _STEP_CYCLES * len(self.workload.recipe.steps)


def built_in(tiers: Sequence[str], models: File | None) -> Iterator[Workload]:
    if unknown := [tier for tier in tiers if tier not in TIERS]:
        raise InputError(f"there is no tier '{unknown[0]}'; choose from {', '.join(TIERS)}")
    if "operator" in tiers:
        yield from (_single("operator", title, make()) for title, make in OPERATORS.items())
    if "network" in tiers:
        yield _single("network", "digits", read_bytes(DEMO / "digits.tflite"))
        yield from _mlperf_tiny(models or os.environ.get("TILEWRIGHT_MODELS"))
    if "scenario" in tiers:
        yield from scenarios()


def _single(tier: Tier, title: str, model: bytes) -> Workload:
    return Workload(tier, title, Recipe((Step("model.tflite"),)), {"model.tflite": model})


def _mlperf_tiny(folder: File | None) -> Iterator[Workload]:
    if folder and not os.path.isdir(folder):
        raise InputError(f"{folder}, which is to hold the MLPerf Tiny models, is not a folder")
    for title in NETWORKS:
        path = Path(folder or "", f"{title}.tflite")
        if folder and path.exists():
            yield _single("network", title, read_bytes(path))
        else:
            advice = "give --models or set TILEWRIGHT_MODELS to the folder of the MLPerf Tiny models"
            yield replace(_single("network", title, b""), skipped=f"there is no {path}" if folder else advice)


def added(
    paths: Sequence[File], dims: Mapping[str, int], dtype: str | None, signature: str | None = None
) -> list[Workload]:
    """The user's files and folders of them. A `.npz` or `.npy` of the same name holds a file's inputs."""
    files = [file for path in paths for file in _programs_in(Path(path))]
    files = list({os.path.abspath(file): file for file in files}.values())
    if repeated := [name for name, count in Counter(file.name for file in files).items() if count > 1]:
        raise InputError(f"two added files are called {repeated[0]}; rename one")
    if (dims or dtype) and not files:
        raise InputError("--dim and --dtype are for the files of --add")
    if signature is not None and not files:
        raise InputError("--signature is for the files of --add")
    signatures = loading.own_signatures(files, signature)
    return [_own(file, dims, dtype, signatures.get(file)) for file in files]


def _programs_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in loading.SUFFIXES)
    if not found:
        raise InputError(f"{path} has no {', '.join(loading.SUFFIXES)} file")
    return found


def _own(path: Path, dims: Mapping[str, int], dtype: str | None, signature: str | None) -> Workload:
    is_model, suffix = loading.kind_of(path) == "model", path.suffix.lower()
    files = {path.name: read_bytes(path)}
    if suffix == ".onnx":
        from tilewright.verification.compare.onnx_oracle import self_contained

        files[path.name] = self_contained(path).SerializeToString()
    if signature is None:
        loading.warn_of_default_signature(path)
    inputs = next((file for file in map(path.with_suffix, (".npz", ".npy")) if file.is_file()), None)
    if inputs:
        files[inputs.name] = read_bytes(inputs)
    recipe = Recipe(
        (Step(path.name, inputs.name if inputs else None),),
        allow_host=True,
        dims=dims if suffix in (".pto", ".onnx") else {},
        dtype=dtype if is_model else None,
        signature=signature,
    )
    return Workload("network" if is_model else "operator", path.name, recipe, files, own=True)


def chosen(
    machines: Sequence[Machine],
    simulators: Sequence[str],
    workloads: Sequence[Workload],
    select: Sequence[str],
    exclude: Sequence[str],
) -> list[Entry]:
    if unknown := [name for name in simulators if name not in SIMULATORS]:
        raise InputError(f"unknown simulator '{unknown[0]}'; choose {' or '.join(SIMULATORS)}")
    entries = [
        Entry(machine, simulator, workload, workload.skipped)
        for machine in machines
        for simulator in simulators
        for workload in workloads
    ]
    for pattern in select:
        if not any(_matches(entry, [pattern]) for entry in entries):
            raise InputError(f"no test's name has '{pattern}' in it; --list shows the names")
    entries = [
        entry for entry in entries if _matches(entry, select or ["*"]) and not _matches(entry, exclude)
    ]
    if not entries:
        raise InputError("--exclude leaves no test")
    return entries if select else [_within_reach(entry) for entry in entries]


def _matches(entry: Entry, patterns: Sequence[str]) -> bool:
    name = entry.name.lower()
    return any(text in name or fnmatchcase(name, f"*{text}*") for text in map(str.lower, patterns))


def _within_reach(entry: Entry) -> Entry:
    if entry.simulator != "icarus" or entry.skipped or entry.expected_cycles <= ICARUS_CYCLES:
        return entry
    return replace(entry, skipped="it is too long for Icarus; --select runs it all the same")
