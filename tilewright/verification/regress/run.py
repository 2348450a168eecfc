"""`regress`: chooses the tests, has workers run them, applies the gates and writes the reports."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tilewright.files import (
    File,
    allow_update,
    protecting_inputs,
    read_bytes,
    remove_old_output,
    reserve,
    write_folder,
)
from tilewright.isa.errors import InputError
from tilewright.isa.spec.loader import load_machine
from tilewright.machines.choice import Choice, machines_of
from tilewright.sim.own_rtl import Rtl, as_one_file
from tilewright.verification.regress import suite
from tilewright.verification.regress.baseline import Baseline, packaged_baseline, read_baseline
from tilewright.verification.regress.execution import run_test
from tilewright.verification.regress.judging import excused, finding_of, judged
from tilewright.verification.regress.junit import junit_xml
from tilewright.verification.regress.recipe import TIERS
from tilewright.verification.regress.report import Finding, RegressionReport
from tilewright.verification.regress.suite import Entry
from tilewright.workers.run import run_tasks
from tilewright.workers.task import Result, Task

DEFAULT_FOLDER = "regression"
_REPORTS = ("junit.xml", "results.json", "summary.txt")


def regression_tests(
    machines: Choice | Sequence[Choice] | None = None,
    *,
    tiers: Sequence[str] = (),
    simulators: Sequence[str] = (),
    add: Sequence[File] = (),
    select: Sequence[str] = (),
    exclude: Sequence[str] = (),
    models: File | None = None,
    dims: Mapping[str, int] | None = None,
    dtype: str | None = None,
    signature: str | None = None,
    settings: Sequence[str] = (),
    spec: File | None = None,
) -> list[Entry]:
    """By default every tier, on the default generation, under Verilator. Arguments are as the options."""
    spec = None if spec is None else Path(spec)
    known = machines_of(machines or load_machine(settings=settings, spec=spec), settings, spec)
    workloads = [
        *suite.built_in(_words(tiers) or TIERS, models),
        *suite.added(add, dims or {}, dtype, signature),
    ]
    tests = suite.chosen(
        list(known.values()), _words(simulators) or ["verilator"], workloads, select, exclude
    )
    return [replace(test, spec=spec) for test in tests]


@protecting_inputs()
def run_regression(
    tests: Sequence[Entry] | None = None,
    folder: File = DEFAULT_FOLDER,
    *,
    rtl: Rtl = None,
    seed: int = 0,
    baseline: File | None = None,
    record: File | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    resume: bool = False,
) -> RegressionReport:
    """Runs what `regression_tests` gave. A failure is in the report, which is also written into `folder`.

    `baseline` comes before the packaged one. `record` adds the counts to a file, and turns the gates off.
    """
    tests, folder = regression_tests() if tests is None else tests, Path(folder).absolute()
    gates = [*([read_baseline(Path(baseline))] if baseline else []), packaged_baseline()]
    verilog = as_one_file(rtl)
    if verilog and len({test.machine.digest for test in tests}) > 1:
        raise InputError("--rtl is the Verilog of one machine; give one --arch")
    if seed < 0:
        raise InputError(f"the seed must not be negative, but is {seed}")
    if all(test.skipped for test in tests):
        raise InputError("no test can run" + "".join(f": {test.skipped}" for test in tests[:1]))
    write_folder(folder, {})
    reserve(*(folder / name for name in _REPORTS))
    if record:
        allow_update(Path(record))
        reserve(Path(record))
        _recorded(Path(record))
    shared = {f"{verilog.stem}.v": read_bytes(verilog)} if verilog else {}
    runnable = {test.name: test for test in tests if not test.skipped}

    def judge(result: Result) -> Finding:
        return judged(runnable[result.name], result, gates, enforce=not record)

    tasks = [_task(test, seed, shared) for test in runnable.values()]
    for name in _REPORTS:  # Those of an earlier run must not pass for this one's, should it be cut short.
        remove_old_output(folder / name)
    results = run_tasks(
        tasks,
        folder,
        jobs=jobs,
        scheduler=scheduler,
        resume=resume,
        describe=lambda result: judge(result).result,
    )
    found = {result.name: judge(result) for result in results}
    found |= excused(runnable, results, found)
    report = RegressionReport(
        tuple(found.get(test.name) or finding_of(test, "skipped", test.skipped) for test in tests), folder
    )
    texts = (
        junit_xml(report),
        json.dumps(report.to_json(), indent=2).encode() + b"\n",
        f"{report.summary()}\n".encode(),
    )
    write_folder(folder, dict(zip(_REPORTS, texts, strict=True)))
    if record:
        counts = _recorded(Path(record))
        for name, finding in found.items():
            if finding.result == "passed" and finding.cycles is not None:
                counts.record(runnable[name].machine, {finding.workload: finding.cycles})
        counts.write(Path(record))
    return report


def _words(given: Sequence[str]) -> list[str]:
    """Each may be a list with commas."""
    texts = [given] if isinstance(given, str) else given
    return list(dict.fromkeys(word.strip().lower() for text in texts for word in text.split(",")))


def _recorded(path: Path) -> Baseline:
    return read_baseline(path) if path.is_file() and path.stat().st_size else Baseline(version=1, machines=[])


def _task(test: Entry, seed: int, verilog: Mapping[str, bytes]) -> Task:
    spec = {"spec.yaml": read_bytes(test.spec)} if test.spec else {}
    arguments = {"machine": test.machine, "simulator": test.simulator, "recipe": test.workload.recipe}
    arguments |= {"seed": seed, "rtl": next(iter(verilog), None), "spec": next(iter(spec), None)}
    return Task(test.name, run_test, arguments, {**test.workload.files, **verilog, **spec}, test.weight)
