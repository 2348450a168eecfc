"""How a simulation fails."""

from pathlib import Path


class SimulationError(Exception):
    """The design broke a rule, failed a test or stopped the simulator. The command line exits 1."""


class BuildError(SimulationError):
    """The simulator could not compile the design."""


class RuleViolation(SimulationError):
    """The testbench caught the design breaking a rule."""

    def __init__(self, rule: str, cycle: int) -> None:
        super().__init__(f"the RTL broke a rule in cycle {cycle}: {rule}")
        self.cycle = cycle


def log_tail(log: Path, lines: int = 30) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-lines:])
