"""A random program with one fault injected, and then the sound program, as a case of the fuzzer."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from tilewright.golden.machine.fault_outcomes import TIMEOUT
from tilewright.isa.asm.disassembler import disassemble
from tilewright.isa.binary.program import Kernel
from tilewright.isa.execution import Outcome
from tilewright.isa.machine import Machine
from tilewright.report import Mismatch
from tilewright.sim.errors import RuleViolation
from tilewright.sim.plan import Conditions
from tilewright.sim.session import Simulation
from tilewright.verification.compare.places import at_instruction
from tilewright.verification.compare.traces import rtl_mismatch
from tilewright.verification.fuzz.faults.injections import INJECTIONS, injections_of
from tilewright.verification.fuzz.faults.judgement import judge
from tilewright.verification.fuzz.faults.prediction import Prediction, predict
from tilewright.verification.fuzz.faults.target import Scene, Target
from tilewright.verification.fuzz.programs import case as programs

_DEFAULT_SIZE = 10
#: What a program gets that may not end.
_PATIENCE_CYCLES = 5000


@dataclass(frozen=True)
class FaultCase:
    sound: programs.ProgramCase
    injection: str
    seed: int

    @cached_property
    def _injected(self) -> Scene:
        sound = self.sound
        return INJECTIONS[self.injection](Target(sound.machine, sound.job, sound.conditions, self.seed))

    @cached_property
    def prediction(self) -> Prediction:
        return predict(self.sound.machine, self._injected.job, self._injected.conditions.failing)

    @cached_property
    def scene(self) -> Scene:
        """With a cycle limit: one that only a hang reaches, unless the program may not end."""
        scene, endings = self._injected, self.prediction.endings
        if scene.cut:
            return scene
        conditions, endless = scene.conditions, endings is None or TIMEOUT in endings
        slowdown = conditions.slowdown(self.sound.machine)
        limit = _PATIENCE_CYCLES + (0 if endless else int(4 * slowdown * self.prediction.cycles))
        return Scene(scene.job, replace(conditions, cycle_limit=limit + len(conditions.stuck)), endless)

    @property
    def conditions(self) -> Conditions:
        return self.scene.conditions

    def check(self, simulation: Simulation) -> Mismatch | None:
        return self.run(simulation)[0]

    def run(self, simulation: Simulation) -> tuple[Mismatch | None, Outcome | None]:
        """Also gives the end of the harmed run, if it came to one."""
        scene = self.scene
        try:
            outcome = simulation.run(scene.job, scene.conditions)
        except RuleViolation as violation:
            if not self.prediction.certain and " X" in str(violation):
                return None, None  # Icarus stops at the first unwritten byte that the program uses.
            return self._placed(rtl_mismatch(str(violation), cycle=violation.cycle)), None
        if mismatch := judge(scene, self.prediction, outcome):
            return self._placed(mismatch), outcome
        if mismatch := self.sound.check(simulation):
            return replace(
                mismatch, problem=f"in the run after {self.injection}, {mismatch.problem}"
            ), outcome
        return None, outcome

    def _placed(self, mismatch: Mismatch) -> Mismatch:
        mismatch = replace(mismatch, problem=f"under {self.injection}, {mismatch.problem}")
        if mismatch.pc not in {step.issued.pc for step in self.prediction.steps} or mismatch.pc is None:
            return replace(mismatch, pc=None)
        return at_instruction(mismatch, self.sound.machine, Kernel(self.scene.job.code), mismatch.pc)

    def smaller(self) -> Iterator["FaultCase"]:
        return (replace(self, sound=sound) for sound in self.sound.smaller())

    def files(self) -> dict[str, bytes]:
        """`verify` cannot inject, so these are for reading, and the fuzzer replays the case from its seed."""
        sound, job = self.sound, self.scene.job
        harmed = replace(sound.program, steps=(replace(sound.kernel, code=job.code, origins={}),))
        facts = {"version": 1, "injection": self.injection, "memory_bytes": len(job.memory)}
        facts |= {"conditions": asdict(self.conditions), "segments": list(map(asdict, job.segments))}
        return {
            "case.s": disassemble(sound.machine, harmed).encode(),
            "next.s": disassemble(sound.machine, sound.program).encode(),
            "fault.json": json.dumps(facts, indent=1, default=lambda span: [span.start, span.stop]).encode(),
        }


def make_case(machine: Machine, seed: int, size: int | None = None) -> FaultCase:
    """Successive seeds take the injections in turn."""
    sound = programs.make_case(machine, seed, size or _DEFAULT_SIZE)
    names = injections_of(machine)
    return FaultCase(sound, names[seed % len(names)], seed)
